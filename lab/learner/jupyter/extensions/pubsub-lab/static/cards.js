// Questions, the map and the like need no earlier cell, so they are shown without being run.
// Only a call that matches this is ever sent, so opening a notebook runs none of its author's code.
const CARD = /^(?:#.*\n|import lab\n|\n)*lab\.((?:ask|desk|progress|review|wrap_up)\((?:"[\w-]+"(?:, )?)*\))$/;

// Opens a card's links in this page. Without this they are ordinary links, which load another.
export function install({ app }) {
  document.addEventListener("click", (event) => {
    const address = event.target.closest?.(".pubsub-card a, .pubsub-still a")?.getAttribute("href");
    if (!address || address.includes(":")) return;
    event.preventDefault();
    const [path, id] = address.split(/(?=#)/);
    app.commands.execute("rendermime:handle-local-link", { path: decodeURIComponent(path), id });
  });
  return filler;
}

function filler({ context }, WIDGET) {
  const asked = new WeakSet(); // the kernels that have yet to reply
  const callOf = (cell) =>
    cell.type === "code" &&
    cell.executionState !== "running" &&
    !cell.outputs.toJSON().some(({ data }) => data?.[WIDGET]) &&
    cell.sharedModel.getSource().match(CARD)?.[1];

  return async (kernel) => {
    const every = context.isReady ? [...context.model.cells] : [];
    const cells = every.filter(callOf);
    // A solution's cards must wait for its first cell, which stops them from recording progress.
    const isSolution = every.some((cell) => cell.sharedModel.getSource().includes("LAB_PROGRESS=off"));
    if (!cells.length || isSolution || asked.has(kernel)) return;
    asked.add(kernel);
    const calls = cells.map(callOf);
    const user_expressions = { ...calls.map((call) => `__import__("lab").${call}`) };
    const request = { code: "", silent: true, stop_on_error: false, user_expressions };
    const reply = await kernel.requestExecute(request).done.catch(() => null);
    asked.delete(kernel);
    const dirty = context.model?.dirty;
    cells.forEach((cell, index) => {
      const { data } = reply?.content.user_expressions?.[index] ?? {};
      if (!data || cell.isDisposed || callOf(cell) !== calls[index]) return;
      cell.outputs.clear();
      cell.trusted = true;
      cell.outputs.add({ output_type: "display_data", data, metadata: {} });
    });
    if (context.model) context.model.dirty = dirty;
  };
}
