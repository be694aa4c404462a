// Opens a notebook at the learner's place, and offers to bring a new kernel up to it.
const LOOK = `display: flex; gap: 12px; align-items: center; padding: 3px 8px; min-height: 30px;
  border-left: 5px solid var(--jp-warn-color1); background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color1); font: var(--jp-ui-font-size1) var(--jp-ui-font-family)`;
// A cell's mark while it waits its turn to be run again. The kernel is sent it too.
const AGAIN = "pubsub_lab_again";
const WORDS = {
  earlier: "The outputs here are from an earlier kernel, whose servers have stopped.",
  running: "Running your cells again. If one waits for ever, press ■, and carry on with the rest.",
  stopped: "A cell failed or was stopped. Mend it if you like, and carry on with the rest.",
};

export function install({ app, tracker, actions, Widget }) {
  const banners = new WeakMap();
  const queued = new WeakSet();
  const waits = ({ model }) => model.getMetadata(AGAIN);

  // A cell that failed or was interrupted would do so again. A shell command, such as a reset, is
  // not something to repeat unasked. Nor is help with an incident, which may now be another.
  const worthRepeating = ({ model }) =>
    (model.executionCount || waits({ model })) &&
    !/^\s*!|^[^#\n]*\.(check|hint|post_mortem)\(\)/m.test(model.sharedModel.getSource()) &&
    !model.outputs.toJSON().some((output) => output.output_type === "error");

  const place = ({ content, model }) =>
    content.widgets.find((cell) => cell.model.id === model.getMetadata("pubsub_lab_place"));

  // JupyterLab's scrollToCell would send what is being typed in a console into the cell's code.
  async function show({ content }, cell) {
    if (!cell) return;
    const index = (content.activeCellIndex = content.widgets.indexOf(cell));
    await content.scrollToItem(index, "center").catch(() => {});
    const free = [document.body, content.node, ...content.widgets.map(({ node }) => node)];
    const keyboardIsFree = free.includes(document.activeElement);
    if (keyboardIsFree && content.activeCell === cell) cell.node.focus({ preventScroll: true });
  }

  // A busy browser may add the cell only after JupyterLab has given up its scroll.
  function showIfLate(panel, cell) {
    const growth = new ResizeObserver(() => {
      if (!cell.node.isConnected) return;
      growth.disconnect();
      if (panel.content.activeCell === cell) cell.node.scrollIntoView({ block: "center" });
    });
    growth.observe(panel.content.viewportNode);
    for (const kind of ["wheel", "pointerdown", "keydown"]) {
      panel.node.addEventListener(kind, () => growth.disconnect(), { capture: true, once: true });
    }
  }

  async function carryOn(panel) {
    const { content, sessionContext: session } = panel;
    const cell = content.activeCell;
    if (!session.session?.kernel) await session.changeKernel({ name: "python3" });
    const banner = banners.get(panel);
    if (banner.state === "running") return;
    const all = content.widgets.filter(worthRepeating);
    const cells = banner.state === "stopped" ? all.filter(waits) : all;
    for (const each of cells) queued.add(each), each.model.setMetadata(AGAIN, true);
    banner.show("running");
    await actions.runCells(content, cells, session).catch(() => {});
    if (banner.state !== "running") return; // the kernel has gone again
    banner.show(cells.filter(worthRepeating).some(waits) ? "stopped" : null);
    const isTyping = content.node.querySelector("input:focus");
    if (content.activeCell === cell && !isTyping) await show(panel, cells.find(waits) ?? cell);
  }

  actions.executionScheduled.connect((_, { cell }) => {
    if (!queued.delete(cell)) cell.model.deleteMetadata(AGAIN);
  });
  actions.executed.connect((_, { cell, success }) => {
    if (success && cell.model?.executionCount) cell.model.deleteMetadata(AGAIN);
  });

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
    const bar = notice("");
    bar.node.setAttribute("role", "status");
    const banner = {
      show(state) {
        if (panel.isDisposed) return;
        this.state = content.widgets.some(worthRepeating) ? state : null;
        bar.node.firstChild.textContent = WORDS[this.state];
        bar.node.lastChild.style.visibility = state === "running" ? "hidden" : "";
        if (this.state) panel.contentHeader.addWidget(bar);
        else bar.parent = null;
        panel.contentHeader.fit();
      },
    };
    banners.set(panel, banner);
    const offerIfNew = async () => {
      const kernel = session.session?.kernel;
      const reply = await kernel?.requestExecute({ code: "", silent: true }).done;
      const used = reply?.content.execution_count || reply?.content.status === "aborted";
      if (!used && banner.state !== "running") banner.show("earlier");
      if (used && banner.state === "earlier") banner.show(null);
    };

    actions.executionScheduled.connect((_, { notebook, cell }) => {
      const first = content.widgets.find(({ model }) => model.type === "code");
      const afresh = notebook === content && (cell === first || !first.model.executionCount);
      if (afresh && banner.state === "earlier") banner.show(null);
    }, panel);
    context.fileChanged.connect(() => banner.show(banner.state)); // a reset leaves nothing to repeat
    session.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) banner.show("earlier");
    });
    session.kernelChanged.connect(offerIfNew);

    let linked = false; // a link to a cell or a heading comes before the learner's place
    const follow = content.setFragment.bind(content);
    content.setFragment = (fragment) => ((linked ||= fragment.length > 1), follow(fragment));
    await Promise.all([context.ready, panel.revealed]);
    const isSolution = context.path.startsWith("solutions/"); // the build ran all of its cells
    const cell = place(panel) ?? (!isSolution && content.widgets.findLast(worthRepeating));
    if (linked || !cell) return;
    showIfLate(panel, cell);
    await show(panel, cell);
  });

  return notice;
}
