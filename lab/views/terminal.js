// Everything that comes from the server or the learner is set through textContent, never as HTML.
const PAGE = `
  <div class="bar">
    <b class="title"></b><span class="status"></span>
    <label title="Show the bytes on the wire"><input type="checkbox" class="wire"> Bytes</label>
  </div>
  <div class="screen" role="log"></div>
  <div class="prompt">
    <span>&gt;</span>
    <input class="line" type="text" spellcheck="false" autocomplete="off" autocapitalize="off">
    <button data-action="login" title="Send AUTH with the lab's password">Log in</button>
    <button data-action="reconnect" title="Hang up and open a new connection">Reconnect</button>
  </div>`;

function render({ model, el }) {
  el.classList.add("pubsub-console");
  el.classList.toggle("chat", model.get("chat"));
  el.dataset.name = model.get("title");
  el.dataset.lmSuppressShortcuts = "true"; // keep the notebook's shortcuts away from typing
  el.innerHTML = PAGE;
  const [screen, line, wire] = [".screen", ".line", ".wire"].map((name) => el.querySelector(name));
  el.querySelector(".title").textContent = model.get("title");
  line.setAttribute("aria-label", `Command for ${model.get("title")}`);

  let following = true;
  const follow = () => {
    if (following) screen.scrollTop = screen.scrollHeight;
  };
  screen.addEventListener("scroll", () => {
    following = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 24;
  });
  const resized = new ResizeObserver(follow); // fires too when the widget first comes into view
  resized.observe(screen);

  function paint() {
    const { status, rows, closed } = model.get("screen");
    el.querySelector(".status").textContent = status;
    for (const control of el.querySelectorAll("button, .line")) control.disabled = closed;
    line.placeholder = closed ? "closed" : model.get("chat") ? "say something" : "type a command";
    screen.replaceChildren(
      ...rows.map(([kind, text, bytes]) => {
        const row = document.createElement("pre");
        row.className = kind;
        row.textContent = wire.checked ? bytes : text;
        return row;
      }),
    );
    follow();
  }

  const history = [];
  let place = 0;
  line.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter" && line.value.trim()) {
      model.send({ action: "send", line: line.value });
      place = history.push(line.value);
      line.value = "";
      following = true;
    } else if (event.key === "ArrowUp" || event.key === "ArrowDown") {
      place = Math.max(0, Math.min(history.length, place + (event.key === "ArrowUp" ? -1 : 1)));
      line.value = history[place] ?? "";
      event.preventDefault();
    }
  });
  for (const button of el.querySelectorAll("button")) {
    button.addEventListener("click", () => model.send({ action: button.dataset.action }));
  }
  wire.addEventListener("change", paint);
  model.on("change:screen", paint);
  paint();
  return () => {
    resized.disconnect();
    model.off("change:screen", paint);
  };
}

export default { render };
