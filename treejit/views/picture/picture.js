// Folds, zooms and pans a picture, and lists its segments. The cards come ready drawn: this only decides which show, and where.
document.querySelectorAll(".treejit-picture[data-cards]").forEach(async (picture) => {
  if (picture.started) return; // Each picture on a page brings a copy of this script.
  picture.started = true;
  const bytes = Uint8Array.from(atob(picture.dataset.cards), (character) => character.charCodeAt(0));
  const state = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  const { cards, width, across, between, margin, segments } = state;
  const view = picture.querySelector(".treejit-view"), svg = view.querySelector("svg");
  const layer = svg.querySelector(".treejit-cards"), frame = svg.viewBox.baseVal;
  const HINT = "Click a card to unfold it, or a leaf for its rule.";
  const make = (tag, more, ...inside) => {
    const made = Object.assign(document.createElement(tag), more);
    made.append(...inside);
    return made;
  };
  let shown, zoom = null; // Without a zoom, the picture fits the width.
  let chosen = null; // The card that has the note beside it.

  segments.rows.forEach((cells, place) => (cards[segments.cards[place]].cells = cells));
  cards[0].depth = 0;
  cards.forEach((card, number) => {
    card.number = number;
    card.children = card.children.map((child) => Object.assign(cards[child], { parent: card, depth: card.depth + 1 }));
  });

  // As `place_cards` in outline.py.
  function place() {
    shown = [cards[0]];
    for (const card of shown) if (card.open) shown.push(...card.children);
    for (const card of [...shown].reverse()) {
      let below = 0, middle = 0;
      card.height = card.heights[Number(card.open)];
      if (card.open) {
        const first = card.children[0], last = card.children.at(-1);
        below = card.children.reduce((sum, child) => sum + child.band + between, -between);
        middle = (first.drop + below - last.band + last.drop) / 2;
      }
      card.band = Math.max(below, card.height);
      card.drop = Math.min(Math.max(middle, card.height / 2), card.band - card.height / 2);
    }
    cards[0].y = cards[0].drop;
    for (const card of shown) {
      card.x = card.depth * (width + across);
      let top = card.y - card.drop;
      for (const child of card.open ? card.children : []) {
        child.y = top + child.drop;
        top += child.band + between;
      }
    }
  }

  // As `_branch` in drawing.py.
  function branch(card) {
    const left = card.x - across, middle = card.x - across / 2, half = card.breadth / 2;
    const start = card.parent.y + card.port, end = card.y;
    const shift = (card.breadth / 1.5) * Math.tan(Math.atan2(2 * (end - start), across) / 2);
    const curve = (bend, y, toX, toY) => `${y}C${bend} ${y} ${bend} ${toY} ${toX} ${toY}`;
    const upper = curve(middle + shift, start - half, card.x, end - half);
    const lower = curve(middle - shift, end + half, left, start + half);
    const trace = `<path d="M${left} ${curve(middle, start, card.x, end)}" fill="none" stroke="${state.ink}" stroke-width="2"/>`;
    return `<path d="M${left} ${upper}V${lower}z" fill="${card.colour}" fill-opacity=".66"/>${card.on_path ? trace : ""}`;
  }

  function face(card) {
    const role = ` role="button" tabindex="0"${card.children.length ? ` aria-expanded="${card.open}"` : ""}`;
    const corner = `translate(${card.x} ${card.y - card.height / 2})`;
    return `<g data-card="${card.number}" transform="${corner}"${role}>${card.open ? card.unfolded : card.folded}</g>`;
  }

  function draw() {
    place();
    layer.innerHTML = shown.slice(1).map(branch).join("") + shown.map(face).join("");
    const wide = Math.max(shown.at(-1).x + width + state.tagRoom, state.legendWidth) + 2 * margin;
    const down = state.top + cards[0].band + margin;
    svg.setAttribute("viewBox", `0 0 ${wide} ${down}`);
    svg.setAttribute("width", wide);
    svg.setAttribute("height", down);
    depthText.textContent = `Depth ${shown.at(-1).depth}`;
    resize();
  }

  function resize() {
    const least = (zoom ?? state.smallest) * frame.width;
    Object.assign(svg.style, { minWidth: `${least}px`, maxWidth: zoom ? `${least}px` : "100%" });
    placeNote();
  }

  const scale = () => svg.getBoundingClientRect().width / frame.width;
  const element = (card) => layer.querySelector(`[data-card="${card.number}"]`);
  const cardAt = (event) => cards[event.target.closest("[data-card]")?.dataset.card];

  function zoomBy(factor, x = view.clientWidth / 2, y = view.clientHeight / 2) {
    const before = scale();
    zoom = Math.min(4, Math.max(0.02, before * factor));
    resize();
    view.scrollTo(((view.scrollLeft + x) * zoom) / before - x, ((view.scrollTop + y) * zoom) / before - y);
  }

  function toggle(card) {
    const before = element(card).getBoundingClientRect();
    card.open = !card.open;
    chosen = null;
    draw();
    // The card stays under the pointer, as far as the view can scroll, unless that would hide its children.
    const after = element(card).getBoundingClientRect();
    const hidden = after.left + (2 * width + across + state.tagRoom) * scale() - view.getBoundingClientRect().right;
    view.scrollBy(Math.max(after.left - before.left, card.open ? hidden : -Infinity), after.top - before.top);
    element(card).focus({ preventScroll: true });
  }

  const activate = (card) => (card?.children.length ? toggle(card) : choose(card === chosen ? null : card));

  function foldLevel() {
    const deepest = shown.at(-1).depth;
    for (const card of cards) card.open &&= card.depth < deepest - 1;
    draw();
  }

  function unfoldLevel() {
    const isShown = new Set(shown);
    for (const card of cards) card.open = card.children.length > 0 && isShown.has(card);
    draw();
  }

  // A leaf's id and whole rule or, for a card that cannot unfold, how to see below it.
  function choose(card) {
    chosen = card;
    if (card?.cells) {
      const texts = card.cells.map(([text]) => text);
      const figures = texts.map((text, place) => text && `${segments.headings[place]} ${text}`).slice(1, -1);
      note.replaceChildren(make("b", {}, `Leaf ${texts[0]}`), make("div", {}, texts.at(-1)), make("small", {}, figures.filter(Boolean).join(" \u00b7 ")));
    } else if (card) {
      note.textContent = element(card).firstChild.textContent.split("\n").at(-1);
    }
    placeNote();
  }

  // Below its card, or above it where only that has room.
  function placeNote() {
    for (const marked of picture.querySelectorAll("[aria-current]")) marked.removeAttribute("aria-current");
    note.hidden = !chosen || !element(chosen);
    if (note.hidden) return;
    for (const marked of [element(chosen), chosen.row]) marked?.setAttribute("aria-current", "true");
    const card = element(chosen).querySelector("rect").getBoundingClientRect(), outer = view.getBoundingClientRect();
    note.style.width = `${Math.min(380, view.clientWidth - 16)}px`;
    const left = Math.max(8, Math.min(card.left - outer.left, view.clientWidth - note.offsetWidth - 8));
    const below = card.bottom - outer.top + 6, above = card.top - outer.top - note.offsetHeight - 6;
    const top = below + note.offsetHeight > view.clientHeight && above > 0 ? above : below;
    Object.assign(note.style, { left: `${view.scrollLeft + left}px`, top: `${view.scrollTop + top}px` });
  }

  function goTo(card) {
    for (let above = card.parent; above; above = above.parent) above.open = true;
    zoom &&= Math.max(zoom, state.smallest); // After Fit, a card may be too small to read.
    draw();
    const box = element(card).getBoundingClientRect(), outer = view.getBoundingClientRect();
    view.scrollBy(box.right + margin - outer.left - view.clientWidth, box.top - outer.top - view.clientHeight / 3);
    choose(card);
  }

  function listSegments(column, descending) {
    const leaves = segments.cards.map((number) => cards[number]);
    leaves.sort((first, second) => {
      const a = first.cells[column][1], b = second.cells[column][1];
      if (a === null || b === null) return (a === null) - (b === null);
      return ((a > b) - (a < b)) * (descending ? -1 : 1);
    });
    for (const card of leaves) {
      const onclick = () => goTo(card), onkeydown = (event) => isPressed(event) && goTo(card);
      card.row ??= make("tr", { tabIndex: 0, onclick, onkeydown }, ...card.cells.map(([text]) => make("td", {}, text)));
    }
    const headings = segments.headings.map((heading, place) => {
      const onclick = () => {
        listSegments(place, place !== column || !descending);
        list.querySelectorAll("button")[place].focus({ preventScroll: true });
      };
      const ariaSort = place !== column ? "none" : descending ? "descending" : "ascending";
      return make("th", { ariaSort }, make("button", { type: "button", onclick }, heading));
    });
    const table = make("table", {}, make("thead", {}, make("tr", {}, ...headings)), make("tbody", {}, ...leaves.map((card) => card.row)));
    if (leaves.length < segments.nLeaves) {
      table.createCaption().append(`${leaves.length} of ${segments.nLeaves} leaves: the extreme and the large. Raise max_nodes for more, or see rules().`);
    }
    list.replaceChildren(table);
    list.scrollTop = 0;
  }

  function switchList(event) {
    list.hidden = !list.hidden;
    event.currentTarget.ariaExpanded = !list.hidden;
    if (!list.firstChild) listSegments(segments.sortedBy, true);
    view.style.maxHeight = "";
    if (!list.hidden) keepInPane();
    placeNote();
  }

  // Makes the whole picture no taller than the pane that it scrolls in. A frame grows with its content, as Colab's
  // do, so there the screen is the only guide.
  function keepInPane() {
    let pane = window.top === window ? innerHeight : 0.65 * screen.availHeight;
    for (let outer = picture.parentElement; outer; outer = outer.parentElement) {
      const scrolls = /auto|scroll/.test(getComputedStyle(outer).overflowY) && outer.scrollHeight > outer.clientHeight + 20;
      if (scrolls) pane = Math.min(pane, outer.clientHeight);
    }
    const room = Math.max(160, pane - (picture.offsetHeight - view.offsetHeight) - 24);
    view.style.maxHeight = `${room}px`;
    picture.scrollIntoView({ block: "nearest" });
    return room;
  }

  function fit() {
    zoom = Math.min(1, (view.offsetWidth - 1) / frame.width, (keepInPane() - 1) / frame.height);
    resize();
    picture.scrollIntoView({ block: "nearest" });
  }

  const isLight = () => getComputedStyle(picture).backgroundColor === "rgb(255, 255, 255)";

  // The part that is in view, at its size on the screen, with the theme's colours written in.
  function download() {
    const copy = svg.cloneNode(true), whole = svg.getBoundingClientRect(), outer = view.getBoundingClientRect();
    const [left, top] = [outer.left - whole.left, outer.top - whole.top];
    const size = { width: Math.min(view.clientWidth, whole.width - left), height: Math.min(view.clientHeight, whole.height - top) };
    const [x, y, wide, down] = [left, top, size.width, size.height].map((pixels) => pixels / scale());
    const set = (mark, values) => Object.entries(values).forEach(([name, value]) => mark.setAttribute(name, value));
    copy.removeAttribute("style");
    copy.querySelector("desc")?.remove();
    set(copy, { ...size, viewBox: `${x} ${y} ${wide} ${down}` });
    set(copy.querySelector(":scope > rect"), { x, y, width: wide, height: down });
    for (const [light, dark] of Object.entries(isLight() ? {} : state.inTheDark)) {
      for (const paint of ["fill", "stroke"]) copy.querySelectorAll(`[${paint}="${light}"]`).forEach((mark) => mark.setAttribute(paint, dark));
    }
    const href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" }));
    make("a", { href, download: "tree.svg" }).click();
  }

  // Enter or the space bar, which the notebook must then not see.
  function isPressed(event) {
    if (event.key !== "Enter" && event.key !== " ") return false;
    event.preventDefault();
    event.stopPropagation();
    return true;
  }

  const button = (words, title, onclick) => make("button", { type: "button", title, ariaLabel: title, onclick }, words);
  const depthText = make("span"), note = make("div", { className: "treejit-note", role: "status", hidden: true });
  const list = make("div", { className: "treejit-segments", hidden: true });
  const tools = make("div", { className: "treejit-tools" },
    make("output", {}, HINT),
    make("div", {}, button("Segments", "List the segments", switchList)),
    make("div", {}, depthText, button("\u2212", "Fold a level", foldLevel), button("+", "Unfold a level", unfoldLevel)),
    make("div", {}, "Zoom", button("\u2212", "Zoom out", () => zoomBy(0.8)), button("+", "Zoom in", () => zoomBy(1.25)),
      button("Fit", "Fit the whole tree", fit)),
    make("div", {}, button("Theme", "Switch between light and dark", () => (picture.dataset.theme = isLight() ? "dark" : "light")),
      button("SVG", "Download this view", download)));
  for (const controls of [tools, list]) {
    controls.onkeydown = (event) => event.target.matches("button") && isPressed(event) && event.target.click();
  }

  let dragged = 0;
  view.onpointerdown = () => (dragged = 0);
  view.onpointermove = (event) => {
    if (event.buttons !== 1 || event.pointerType !== "mouse" || note.contains(event.target)) return;
    dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
    view.scrollBy(-event.movementX, -event.movementY);
  };
  view.onclick = (event) => dragged > 4 || note.contains(event.target) || activate(cardAt(event));
  view.onkeydown = (event) => {
    if (event.key === "Escape") choose(null);
    else if (cardAt(event) && isPressed(event)) activate(cardAt(event));
  };
  view.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = view.getBoundingClientRect();
    zoomBy(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 200), event.clientX - left, event.clientY - top);
  }, { passive: false });
  for (const name of svg.querySelectorAll("[data-feature]")) {
    const dim = (on) => shown.forEach((card) => {
      const uses = [card, card.parent].some((split) => split?.feature === Number(name.dataset.feature));
      element(card).classList.toggle("treejit-dimmed", on && !uses);
    });
    name.onmouseenter = () => dim(true);
    name.onmouseleave = () => dim(false);
  }

  // A page that was saved from a browser has dead ones.
  for (const old of picture.querySelectorAll(".treejit-tools, .treejit-segments, .treejit-note")) old.remove();
  picture.prepend(tools, list);
  view.append(note);
  draw();
  picture.classList.add("treejit-live");
});
