// Everything that comes from the server or the learner is set through textContent, never as HTML.
const PAGE = `
  <div class="bar">
    <b class="title"></b><span class="status"></span>
    <label title="Show the bytes on the wire"><input type="checkbox" class="wire"> Bytes</label>
  </div>
  <div class="screen" role="log" tabindex="0"></div>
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
  // Keep the notebook's shortcuts away from typing. Shift+Enter still runs the cell, and moves on.
  el.addEventListener("keydown", (event) => {
    const forNotebook = event.key === "Escape" || (event.key === "Enter" && event.shiftKey);
    if (forNotebook) el.closest(".jp-Cell")?.focus({ preventScroll: true });
    else event.stopPropagation();
  });
  el.innerHTML = PAGE;
  const [screen, line, wire] = [".screen", ".line", ".wire"].map((name) => el.querySelector(name));
  el.querySelector(".title").textContent = model.get("title");
  screen.setAttribute("aria-label", `What ${model.get("title")} has sent and received`);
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

  const waiting = new Map(); // the requests that the kernel has not taken yet, by ticket
  let kernelGone = false;
  let nextFrame = null;

  function ask(request) {
    const ticket = `${Date.now()} ${Math.random()}`;
    const text = `> ${request.line ?? request.action}  (waiting for the kernel)`;
    model.send({ ...request, ticket });
    waiting.set(ticket, null); // shown only if the kernel is slow to take it
    setTimeout(() => waiting.has(ticket) && (waiting.set(ticket, text), paint()), 250);
    following = true;
  }

  function paint() {
    const shown = model.get("screen");
    const status = kernelGone ? "not live: its kernel has gone" : shown.status;
    const closed = kernelGone || shown.closed;
    const late = [...waiting.values()].filter(Boolean);
    const rows = [...shown.rows, ...late.map((text) => ["waiting", text, text])];
    el.querySelector(".status").textContent = status;
    for (const control of el.querySelectorAll("button, .line")) control.disabled = closed;
    line.placeholder = closed ? "closed" : model.get("chat") ? "say something" : "type a command";
    show(rows.map(([kind, text, bytes]) => [kind, wire.checked ? bytes : text]));
    nextFrame ??= requestAnimationFrame(() => ((nextFrame = null), follow()));
  }

  // Keeps the rows that are there already. That is quick, and a selection outlives a repaint.
  function show(rows) {
    const old = [...screen.children];
    for (const [kind, text] of rows) {
      const kept = old.findIndex((row) => row.className === kind && row.shows === text);
      if (kept >= 0) {
        for (const gone of old.splice(0, kept + 1).slice(0, -1)) gone.remove();
        continue;
      }
      const row = Object.assign(document.createElement("pre"), { className: kind, shows: text });
      for (const part of text.split(/(?<=\n)/)) {
        row.appendChild(document.createElement("span")).textContent = part;
      }
      screen.insertBefore(row, old[0] ?? null);
    }
    for (const gone of old) gone.remove();
  }

  const history = [];
  let place = 0;
  let draft = "";
  line.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter" && !event.shiftKey && line.value.trim()) {
      ask({ action: "send", line: line.value });
      place = history.push(line.value);
      line.value = "";
    } else if (event.key === "ArrowUp" || event.key === "ArrowDown") {
      if (place === history.length) draft = line.value;
      place = Math.max(0, Math.min(history.length, place + (event.key === "ArrowUp" ? -1 : 1)));
      line.value = history[place] ?? draft;
      event.preventDefault();
    }
  });
  for (const button of el.querySelectorAll("button")) {
    button.addEventListener("click", () => ask({ action: button.dataset.action }));
  }
  wire.addEventListener("change", paint);
  const listeners = Object.entries({
    "change:screen": paint,
    "msg:custom": ({ taken }) => {
      const wasShown = waiting.get(taken);
      if (waiting.delete(taken) && wasShown) paint();
    },
    comm_live_update: () => {
      kernelGone = true;
      paint();
    },
  });
  for (const listener of listeners) model.on(...listener);
  paint();
  return () => {
    resized.disconnect();
    for (const listener of listeners) model.off(...listener);
  };
}

export default { render };
