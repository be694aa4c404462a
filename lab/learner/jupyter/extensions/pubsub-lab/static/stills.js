// A widget needs its kernel. On disk, and on screen once that kernel has gone, its output is a
// "still": the static form that the kernel sent last, under a notice that it is not live.
const WIDGET = "application/vnd.jupyter.widget-view+json";
const STILL = "application/vnd.pubsub-lab.still+json";

export function install({ tracker, rendermime, Panel }, notice, filler) {
  const latest = new Map(); // by the id of a widget's model

  function stilled(output) {
    const { [WIDGET]: view, ...rest } = output.data ?? {};
    if (!view) return output;
    return { ...output, data: { ...rest, ...latest.get(view.model_id), [STILL]: view } };
  }

  function revived(output, comms) {
    const { [STILL]: view, ...rest } = output.data ?? {};
    return view?.model_id in comms ? { ...output, data: { ...rest, [WIDGET]: view } } : output;
  }

  const hasStills = ({ model }) =>
    [...(model?.cells ?? [])].some(({ outputs }) =>
      outputs?.toJSON().some(({ data }) => data?.[STILL]),
    );

  function changeOutputs({ model }, change) {
    if (!model) return;
    const dirty = model.dirty;
    for (const cell of model.cells) {
      for (let index = 0; index < cell.outputs?.length; index++) {
        const output = cell.outputs.get(index).toJSON();
        const changed = change(output, cell);
        if (changed !== output) cell.outputs.set(index, changed);
      }
    }
    model.dirty = dirty;
  }

  class Still extends Panel {
    async renderModel(model) {
      const { [STILL]: _, ...data } = model.data;
      const type = rendermime.preferredMimeType(data, model.trusted ? "any" : "ensure");
      for (const child of [...this.widgets]) child.dispose();
      this.addWidget(notice("Not live. This is how it last looked."));
      if (!type) return;
      const picture = rendermime.createRenderer(type);
      picture.addClass("pubsub-still");
      this.addWidget(picture);
      await picture.renderModel(model);
    }
  }
  rendermime.addFactory({ safe: true, mimeTypes: [STILL], createRenderer: () => new Still() }, -20);

  tracker.widgetAdded.connect((_, panel) => {
    const { context, sessionContext: session } = panel;
    const still = () => changeOutputs(panel, stilled);

    const fill = filler(panel, WIDGET);

    async function revive() {
      const kernel = session.session?.kernel;
      if (kernel?.connectionStatus !== "connected") return;
      if (hasStills(panel)) {
        const { comms = {} } = (await kernel.requestCommInfo({})).content;
        changeOutputs(panel, (output, cell) => (cell.trusted ? revived(output, comms) : output));
      }
      await fill(kernel);
    }

    context.ready.then(still).then(revive);
    context.fileChanged.connect(revive); // renamed, or loaded again after another tab's save
    session.kernelChanged.connect(() => (still(), revive()));
    session.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "terminating", "dead"].includes(status)) still();
    });
    session.connectionStatusChanged.connect((_, status) =>
      status === "connected" ? revive() : still(),
    );
    session.ready.then(revive);
    session.iopubMessage.connect((_, { content }) => {
      if (!content.data?.content?.still) return;
      latest.set(content.comm_id, content.data.content.still);
      if (panel.isVisible && document.hasFocus()) context.model.dirty = true; // for the autosave
    });
  });

  return (notebook) => ({
    ...notebook,
    cells: notebook.cells.map((cell) =>
      cell.outputs ? { ...cell, outputs: cell.outputs.map(stilled) } : cell,
    ),
  });
}
