// Opens a notebook at the learner's place, and offers to bring a new kernel up to it.
const LOOK = `display: flex; gap: 12px; align-items: center; padding: 3px 8px; min-height: 30px;
  border-left: 5px solid var(--jp-warn-color1); background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color1); font: var(--jp-ui-font-size1) var(--jp-ui-font-family)`;

export function install({ app, tracker, actions, Widget }) {
  // A cell that failed or was interrupted would do so again, and a shell command, such as a
  // reset, is not something to repeat unasked.
  const worthRepeating = ({ model }) =>
    model.executionCount &&
    !/^\s*!/m.test(model.sharedModel.getSource()) &&
    !model.outputs.toJSON().some((output) => output.output_type === "error");

  const place = ({ content, model }) =>
    content.widgets.find((cell) => cell.model.id === model.getMetadata("pubsub_lab_place"));

  async function show(panel, cell) {
    if (!cell) return;
    panel.content.activeCellIndex = panel.content.widgets.indexOf(cell);
    await panel.content.scrollToCell(cell, "center");
  }

  async function carryOn(panel) {
    const { content, sessionContext: session } = panel;
    const cell = content.activeCell;
    if (!session.session?.kernel) await session.changeKernel({ name: "python3" });
    await actions.runCells(content, content.widgets.filter(worthRepeating), session);
    if (content.activeCell === cell) await show(panel, cell);
  }

  function notice(text) {
    const bar = new Widget();
    bar.addClass("pubsub-not-live");
    bar.node.style.cssText = LOOK;
    bar.node.innerHTML = `<span></span><button class="jp-mod-styled jp-mod-accept"
      style="height: 24px; line-height: 24px; flex: none; cursor: pointer"
      title="Run again, from the top, the cells that you had run">Carry on</button>`;
    bar.node.firstChild.textContent = text;
    bar.node.lastChild.onclick = () => carryOn(tracker.find(({ node }) => node.contains(bar.node)));
    return bar;
  }

  tracker.widgetAdded.connect(async (_, panel) => {
    const { context, content, sessionContext: session } = panel;
    const bar = notice("The outputs here are from an earlier kernel, whose servers have stopped.");
    bar.node.setAttribute("role", "status");
    const offer = (wanted) => {
      if (panel.isDisposed) return;
      if (wanted && content.widgets.some(worthRepeating)) panel.contentHeader.addWidget(bar);
      else bar.parent = null;
      panel.contentHeader.fit();
    };
    const offerIfNew = async () => {
      const kernel = session.session?.kernel;
      const reply = await kernel?.requestExecute({ code: "", silent: true }).done;
      offer(!reply?.content.execution_count);
    };

    actions.executionScheduled.connect((_, { notebook, cell }) => {
      const first = content.widgets.find(({ model }) => model.type === "code");
      if (notebook === content && (cell === first || !first.model.executionCount)) offer(false);
    }, panel);
    context.fileChanged.connect(() => bar.parent && offer(true)); // a reset leaves nothing to repeat
    session.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) offer(true);
    });
    session.kernelChanged.connect(offerIfNew);
    await Promise.all([context.ready, panel.revealed]);
    await show(panel, place(panel) ?? content.widgets.findLast(worthRepeating));
  });

  return notice;
}
