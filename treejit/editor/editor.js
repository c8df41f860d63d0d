// Shows the kernel's views, and sends it requests. All figures and words come ready made: see panels.py.
const MOVES = { ArrowLeft: "parent", ArrowRight: "child", ArrowUp: "previous", ArrowDown: "next" };
const LATEST_ONLY = ["preview", "slide", "select"]; // Of a run of these that is waiting, only the last matters.
const SMALLEST = 0.7; // A wide picture shrinks this far to fit, and then scrolls.

// An element. Strings become text, never markup. `key` lets `fill` find a control again.
function h(tag, { key, style, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  if (key !== undefined) element.dataset.key = key;
  Object.assign(element.style, style);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const percent = (share) => `${100 * share}%`;
const range = (count) => [...Array(count).keys()];

// An unavailable button stays in the tab order, so that the focus is not lost when it becomes so.
function button(words, onclick, { enabled = true, ...more } = {}) {
  return h("button", { type: "button", key: words, ariaDisabled: !enabled, onclick: enabled ? onclick : null, ...more }, words);
}

// Replaces an element's children, and keeps the focus on the same control, or else nearby.
function fill(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren(...children.flat().filter(Boolean));
  if (!focused || focused === element) return;
  const same = [...element.querySelectorAll("[data-key]")].find((other) => other.dataset.key === focused.dataset.key);
  (same ?? element.closest("[tabindex]")).focus({ preventScroll: true });
}

function table(head, rows) {
  const line = (tag, cells) => h("tr", {}, cells.map((cell) => h(tag, {}, cell)));
  return h("table", {}, h("thead", {}, line("th", head)), h("tbody", {}, rows.map((cells) => line("td", cells))));
}

const meter = (length, background) =>
  h("span", { className: "treejit-meter" }, h("span", { style: { width: percent(length), background } }));

const scoreList = (scores) =>
  scores.map(({ name, text, change, verdict }) =>
    h("span", { className: "treejit-score" }, `${name} `, h("b", {}, text), " ", h("span", { className: `treejit-${verdict}` }, change)));

// `ask` sends one request at a time, and the others wait.
function connect(model, root) {
  const waiting = [];
  function sendNext() {
    root.ariaBusy = waiting.length > 0;
    if (waiting.length) model.send(waiting.shift());
  }
  model.on("msg:custom", sendNext);
  function ask(action, more) {
    if (LATEST_ONLY.includes(action) && waiting.at(-1)?.action === action) waiting.pop();
    waiting.push({ action, ...more });
    if (root.ariaBusy !== "true") sendNext();
  }
  return { ask, isWaiting: (action) => waiting.some((request) => request.action === action) };
}

function toolbar({ ask, isWaiting, watch, view }) {
  const scores = h("div", { className: "treejit-scores", role: "status" });
  const size = h("span", { className: "treejit-size" });
  const buttons = h("div", { className: "treejit-row" });
  const slider = h("input", { type: "range", min: 0, ariaLabel: "Leaves along the pruning path" });
  function showSize(n) {
    size.textContent = slider.ariaValueText = `${n.toLocaleString("en")} ${n === 1 ? "leaf" : "leaves"}`;
  }
  slider.oninput = () => {
    const n_leaves = view("summary").sizes[slider.value];
    showSize(n_leaves);
    ask("slide", { n_leaves });
  };
  watch(["summary", "source"], (summary, source) => {
    fill(scores, h("span", { className: "treejit-muted" }, summary.judgedOn), scoreList(summary.scores));
    fill(buttons,
      button("Undo", () => ask("undo"), { enabled: summary.canUndo, title: "Ctrl+Z" }),
      button("Redo", () => ask("redo"), { enabled: summary.canRedo, title: "Ctrl+Shift+Z" }),
      button("Code", () => ask("code", { is_shown: !source.text }), { ariaPressed: Boolean(source.text) }));
    if (isWaiting("slide")) return; // The slider has moved on since this answer was asked for.
    slider.max = summary.sizes.length - 1;
    slider.value = summary.sizes.indexOf(summary.nLeaves);
    showSize(summary.nLeaves);
  });
  return h("div", { className: "treejit-bar" }, scores, h("label", { className: "treejit-row" }, "Prune", slider, size), buttons);
}

function picture({ ask, watch, view }) {
  const canvas = h("div", { className: "treejit-canvas", role: "tree", tabIndex: 0, ariaLabel: "The tree. Arrow keys move, and Delete prunes." });
  const cards = () => [...canvas.querySelectorAll("[data-card]")];
  const nodesOf = (card) => view("picture").nodes[card.dataset.card];
  let zoom = null; // Without a zoom, the picture fits the width.

  function resize() {
    const svg = canvas.firstElementChild, least = `${(zoom ?? SMALLEST) * svg.viewBox.baseVal.width}px`;
    Object.assign(svg.style, { minWidth: least, maxWidth: zoom ? least : "100%", height: "auto" });
  }
  function zoomTo(choose) {
    const svg = canvas.firstElementChild, frame = svg.viewBox.baseVal;
    const fitting = Math.min(1, canvas.clientWidth / frame.width, canvas.clientHeight / frame.height);
    zoom = Math.min(3, Math.max(0.02, choose(svg.getBoundingClientRect().width / frame.width, fitting)));
    resize();
  }
  function mark(node) {
    for (const card of cards()) {
      card.ariaSelected = nodesOf(card)[0] === node;
      if (nodesOf(card)[0] === node) canvas.ariaActiveDescendantElement = card;
    }
  }
  // The selected card comes into view, with room for its children. The notebook itself does not scroll.
  function reveal() {
    const card = canvas.querySelector('[aria-selected="true"]')?.getBoundingClientRect(), frame = canvas.getBoundingClientRect();
    if (!card) return;
    const beyond = view("node").isLeaf ? 12 : 1.35 * card.width;
    const shift = (before, after) => Math.min(before - 12, Math.max(0, after + 12));
    canvas.scrollBy(shift(card.left - frame.left, card.right + beyond - frame.right), shift(card.top - frame.top, card.bottom - frame.bottom));
  }

  canvas.onclick = (event) => {
    const card = event.target.closest("[data-card]");
    if (!card) return;
    mark(nodesOf(card)[0]);
    ask("select", { node: nodesOf(card)[0] });
  };
  canvas.onkeydown = (event) => {
    if (event.key in MOVES) ask("move", { to: MOVES[event.key] });
    else if (event.key === "Delete" || event.key === "Backspace") ask("prune");
    else return;
    event.preventDefault();
  };
  let drawn;
  watch(["picture", "node"], ({ svg }, node) => {
    if (svg !== drawn) {
      canvas.innerHTML = drawn = svg;
      for (const card of cards()) {
        const tip = card.querySelector(":scope > title"); // The panel says all that the tooltip does.
        Object.assign(card, { role: "treeitem", ariaLabel: `Node ${nodesOf(card)[0]}: ${tip.textContent.split("\n")[0]}` });
        card.dataset.node = nodesOf(card)[0];
        tip.remove();
      }
      resize();
    }
    mark(node.id);
    reveal();
  });
  const tools = h("div", { className: "treejit-row treejit-zoom" },
    button("\u2212", () => zoomTo((now) => now * 0.8), { ariaLabel: "Zoom out" }),
    button("+", () => zoomTo((now) => now * 1.25), { ariaLabel: "Zoom in" }),
    button("Fit", () => zoomTo((now, fitting) => fitting)));
  return h("div", { className: "treejit-stage" }, canvas, tools);
}

function nodePanel({ ask, watch }) {
  const panel = h("section", { className: "treejit-node" });
  watch(["node"], (node) => {
    const name = h("input", { key: "name", value: node.name, placeholder: node.segment ?? "Name this segment", ariaLabel: "Segment name" });
    const rename = () => ask("name", { text: name.value });
    name.onkeydown = (event) => event.key === "Enter" && !event.isComposing && rename();
    fill(panel,
      h("div", { className: "treejit-row" }, h("b", {}, `${node.isLeaf ? "Leaf" : "Node"} ${node.id}`), name, button("Name", rename)),
      h("p", { className: "treejit-rule" }, node.rule),
      table([`predicts ${node.prediction}`, "rows", "share", node.measure, "lift"],
        node.figures.map((line) => [line.source, line.rows, line.share, h("b", {}, line.figure), line.lift])),
      h("div", { className: "treejit-row" },
        button("Grow a level", () => ask("grow", { levels: 1 }), { title: "Split each leaf from here down once" }),
        button("Grow subtree", () => ask("grow"), { title: "Grow from here as far as the model would" }),
        button("Adjust split", () => ask("open", { feature: node.feature, as_it_is: true }), { enabled: !node.isLeaf }),
        button("Prune", () => ask("prune"), { enabled: !node.isLeaf, title: "Make this node a leaf" })));
  });
  return panel;
}

function candidateList({ ask, watch, view }) {
  const list = h("ol", { className: "treejit-candidates" });
  const filter = h("input", { type: "search", placeholder: "Find a column", ariaLabel: "Find a column", oninput: draw });
  const panel = h("section", {}, h("div", { className: "treejit-row" }, h("b", {}, "Best split of each column"), filter), list);
  function line({ feature, name, condition, hasSplit, gain, length, chart }) {
    const words = h("span", {}, h("b", {}, name), ` ${condition}`, h("span", { className: "treejit-gain" }, meter(length), `gain ${gain}`));
    const open = h("button", { type: "button", key: `open ${feature}`, title: "Preview and adjust", onclick: () => ask("open", { feature }) },
      words, h("span", { innerHTML: chart }));
    return h("li", {}, open, button("Use", () => ask("take", { feature }), { key: `use ${feature}`, enabled: hasSplit, ariaLabel: `Split by ${name}` }));
  }
  function draw() {
    const wanted = filter.value.toLowerCase();
    fill(list, view("node").candidates.filter(({ name }) => name.toLowerCase().includes(wanted)).map(line));
  }
  watch(["node"], draw);
  let drafted;
  watch(["draft"], (draft) => {
    panel.hidden = Boolean(draft.shape);
    // A closed draft leaves the focus on the side as a whole. It goes back to the line of the draft's column.
    if (document.activeElement === panel.parentElement) list.querySelector(`[data-key="open ${drafted}"]`)?.focus();
    drafted = draft.feature;
  });
  return panel;
}

// The controls for a draft on numbers, times or ordered levels. `changed` is called after each change to the shape.
function cutControls(draft, shape, changed) {
  const { stops } = draft, positions = shape.cuts.map(() => 0);
  const bars = draft.bars.map((bar, i) => h("span", {
    title: `${i < stops.length ? `up to ${stops[i].cut}` : "the rest"}: ${bar.text}, in ${bar.shareText} of the rows`,
    style: { flexGrow: 1000 * bar.share, height: percent(bar.length), background: bar.colour },
  }));
  const handles = h("div", {}), fields = h("div", { className: "treejit-row" });
  const chart = h("div", { className: "treejit-cuts" }, bars, handles);
  const nearest = (position, among) => among.reduce((best, stop) => (Math.abs(stop.position - position) < Math.abs(best.position - position) ? stop : best));

  function place() {
    shape.cuts.forEach((cut, i) => {
      Object.assign(handles.children[i], { ariaValueText: cut, ariaValueNow: Math.round(100 * positions[i]) });
      handles.children[i].style.left = percent(positions[i]);
    });
  }
  function moveTo(i, stop) {
    if (!stop || stop.cut === shape.cuts[i]) return;
    fields.querySelectorAll("input")[i].value = shape.cuts[i] = stop.cut;
    positions[i] = stop.position;
    place();
    changed();
  }
  function handle(i) {
    const element = h("span", { className: "treejit-handle", key: `handle ${i}`, role: "slider", tabIndex: 0, ariaLabel: `Drag cut ${i + 1}` });
    element.onpointerdown = (event) => element.setPointerCapture(event.pointerId);
    element.onpointermove = (event) => {
      const { left, width } = chart.getBoundingClientRect();
      if (element.hasPointerCapture(event.pointerId) && stops.length) moveTo(i, nearest((event.clientX - left) / width, stops));
    };
    element.onkeydown = (event) => {
      if (event.key === "ArrowLeft") moveTo(i, stops.findLast((stop) => stop.position < positions[i] - 1e-9));
      else if (event.key === "ArrowRight") moveTo(i, stops.find((stop) => stop.position > positions[i] + 1e-9));
      else return;
      event.preventDefault();
    };
    return element;
  }
  function field(i) {
    const input = h("input", { key: `cut ${i}`, value: shape.cuts[i], ariaLabel: `Cut ${i + 1}`, size: Math.max(6, shape.cuts[i].length) });
    input.oninput = () => {
      shape.cuts[i] = input.value;
      changed();
    };
    const remove = () => {
      shape.cuts.splice(i, 1);
      positions.splice(i, 1);
      draw();
      changed();
    };
    return h("span", { className: "treejit-row" }, "\u2264", input, button("\u00d7", remove, { key: `remove ${i}`, ariaLabel: `Remove cut ${i + 1}` }));
  }
  // A new cut goes as far from the others, and from the ends, as it can.
  function add() {
    const room = (stop) => Math.min(...[0, 1, ...positions].map((position) => Math.abs(position - stop.position)));
    const stop = stops.reduce((best, other) => (room(other) > room(best) ? other : best));
    const i = positions.filter((position) => position < stop.position).length;
    shape.cuts.splice(i, 0, stop.cut);
    positions.splice(i, 0, stop.position);
    draw();
    changed();
  }
  function draw() {
    fill(handles, range(shape.cuts.length).map(handle));
    fill(fields, range(shape.cuts.length).map(field), button("Add a cut", add, { enabled: stops.length > shape.cuts.length }));
    place();
  }
  draw();
  const caption = h("p", { className: "treejit-muted" }, `Height: ${draft.measure}. Width: rows, from the lowest values.`);
  return {
    parts: [caption, chart, fields],
    nBranches: () => shape.cuts.length + 1,
    update(preview) {
      Object.assign(positions, preview.positions);
      place();
    },
  };
}

// The same for a draft on levels: each is given a branch, and there is always one more branch on offer.
function levelControls(draft, shape, changed) {
  const holder = h("div", { className: "treejit-levels" });
  const nBranches = () => Math.max(0, ...shape.branches) + 1;
  function line(level, i) {
    const options = range(nBranches() + 1).map((branch) => new Option(branch + 1, branch, false, branch === shape.branches[i]));
    const choice = h("select", { key: `level ${i}`, ariaLabel: `Branch of ${level.name}` }, options);
    choice.onchange = () => {
      shape.branches[i] = Number(choice.value);
      draw();
      changed();
    };
    return [level.name, level.shareText, [level.text, meter(level.length, level.colour)], choice];
  }
  const draw = () => fill(holder, table(["level", "rows", draft.measure, "branch"], draft.levels.map(line)));
  draw();
  const note = draft.nUnlisted > 0 && h("p", { className: "treejit-muted" }, `${draft.nUnlisted} rarer levels keep their branches.`);
  return { parts: [holder, note], nBranches, update() {} };
}

function draftPanel({ ask, watch, view }) {
  const panel = h("section", { className: "treejit-draft" }), outcome = h("div", { role: "status" });
  const missing = h("select", { key: "missing" }), actions = h("div", { className: "treejit-row treejit-actions" });
  let shape, controls;

  function drawMissing() {
    if (typeof shape.missing === "number" && shape.missing >= controls.nBranches()) shape.missing = null;
    const choices = [["where the model puts them", null], ...range(controls.nBranches()).map((branch) => [`to branch ${branch + 1}`, branch])];
    if (view("draft").hasMissing) choices.push(["to a branch of their own", "own"]);
    missing.replaceChildren(...choices.map(([words, value]) => new Option(words, words, false, value === shape.missing)));
    missing.onchange = () => {
      shape.missing = choices[missing.selectedIndex][1];
      changed();
    };
  }
  function changed() {
    drawMissing();
    ask("preview", { shape: structuredClone(shape) });
  }
  function showPreview(preview) {
    if (!controls || !preview.shape) return;
    // While a cut is dragged, the answers lag behind it. Their figures are shown, but they must not move it back.
    if (JSON.stringify([preview.shape.cuts, preview.shape.missing]) === JSON.stringify([shape.cuts, shape.missing])) controls.update(preview);
    fill(actions,
      button("Accept", () => ask("accept", { shape: structuredClone(shape) }), { className: "treejit-primary" }),
      button("Cancel", () => ask("close"), { title: "Escape" }),
      !view("node").isLeaf && h("span", { className: "treejit-muted" }, "This replaces all below the node."));
    if (preview.refusal) return fill(outcome, h("p", { className: "treejit-worse" }, preview.refusal));
    const line = ({ rule, colour, figures }) => [
      [h("span", { className: "treejit-dot", style: { background: colour } }), rule],
      ...figures.map(({ figure, rows }) => [h("b", {}, figure), h("div", { className: "treejit-muted" }, `n=${rows}`)]),
    ];
    fill(outcome,
      table(["branch", ...preview.branches[0].figures.map(({ source }) => source)], preview.branches.map(line)),
      h("div", { className: "treejit-scores" }, h("span", { className: "treejit-muted" }, "The tree would have"), scoreList(preview.scores)));
  }
  watch(["draft"], (draft) => {
    const hadFocus = panel.parentElement?.contains(document.activeElement);
    panel.hidden = !draft.shape;
    shape = structuredClone(draft.shape);
    controls = shape && (draft.levels ? levelControls : cutControls)(draft, shape, changed);
    if (!controls) return fill(panel);
    drawMissing();
    fill(panel, h("b", {}, `Split by ${draft.name}`), controls.parts, h("label", { className: "treejit-row" }, "Missing values go", missing), outcome, actions);
    showPreview(view("preview"));
    if (hadFocus) panel.querySelector("[data-key]").focus({ preventScroll: true });
  });
  watch(["preview"], showPreview);
  return panel;
}

function render({ model, el }) {
  const root = h("div", { className: "treejit-picture treejit-editor tex2jax_ignore mathjax_ignore", tabIndex: -1 });
  const { ask, isWaiting } = connect(model, root), view = (name) => model.get(`_${name}`);
  function watch(names, show) {
    const update = () => show(...names.map(view));
    for (const name of names) model.on(`change:_${name}`, update);
    update();
  }
  const link = { ask, isWaiting, watch, view };
  const status = h("p", { role: "alert" }), source = h("pre", { className: "treejit-source", tabIndex: 0, ariaLabel: "Python that rebuilds the tree" });
  watch(["status"], ({ text, isRefusal }) => Object.assign(status, { textContent: text ?? "", className: isRefusal ? "treejit-worse" : "" }));
  watch(["source"], ({ text }) => Object.assign(source, { textContent: text ?? "", hidden: !text }));
  const side = h("div", { className: "treejit-side", tabIndex: -1 }, nodePanel(link), draftPanel(link), candidateList(link));
  root.append(
    h("style", {}, `.${view("still_class")} { display: none !important; }`),
    toolbar(link),
    h("div", { className: "treejit-status" }, status, h("p", { className: "treejit-waiting" }, "Waiting for the kernel\u2026")),
    h("div", { className: "treejit-body" }, picture(link), side),
    source);
  root.onkeydown = (event) => {
    const key = event.key.toLowerCase(), isCommand = event.ctrlKey || event.metaKey;
    const isTyping = event.target.matches("input:not([type=range])");
    const isUndo = isCommand && (key === "z" || key === "y");
    // JupyterLab would take the keys for its own commands, such as "dd", which deletes the cell. Ctrl+S still saves.
    if (!(isCommand && key === "s")) event.stopPropagation();
    if (key === "escape" && view("draft").shape) ask("close");
    else if (isUndo && !isTyping) ask(key === "y" || event.shiftKey ? "redo" : "undo");
    else return;
    event.preventDefault();
  };
  el.append(root);
}

export default { render };
