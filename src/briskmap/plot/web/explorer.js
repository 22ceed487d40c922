// The controls. Users' text enters the page as text nodes only.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const rounded = (value) =>
  String(Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(3)));
const link = (onclick, ...children) =>
  element("button", { className: "link", onclick }, ...children);

class Explorer {
  selected = null;
  focused = -1;
  hovered = -1;
  outline = null;

  constructor(data) {
    this.data = data;
    this.view = new View(byId("points"), data.x, data.y, () => this.drawOverlay());
    const menu = byId("color"),
      options = data.columns.map(({ name }, at) => new Option(shorten(name, 40), at));
    menu.append(...options.slice(0, data.given));
    if (options.length > data.given)
      menu.append(element("optgroup", { label: "Diagnostics" }, ...options.slice(data.given)));
    menu.value = data.color;
    menu.onchange = () => this.recolor();
    this.recolor();
    this.listenToControls();
    this.listenToMap(byId("map"));
  }

  recolor() {
    const { ramp, gray } = this.data.colors,
      legend = byId("legend");
    const column = (this.column = this.data.columns[byId("color").value]);
    this.colors = colorsOf(this.data, column);
    this.view.show(this.colors, this.selected);
    legend.replaceChildren(column ? element("h2", {}, column.name) : "");
    if (column?.names) {
      const { palette } = column;
      const entry = (text, color, test) => {
        const choose = () =>
          this.select(rowsWhere(column.values.length, (row) => test(column.values[row])));
        return link(choose, element("i", { style: `background:${color}` }), shorten(text, 40));
      };
      const entries = column.names
        .slice(0, palette.length)
        .flatMap((name, code) =>
          column.values.includes(code) ? entry(name, palette[code], (own) => own === code) : [],
        );
      const others = column.names.length - palette.length;
      if (others > 0)
        entries.push(
          entry(`${others.toLocaleString("en")} others`, gray, (own) => own >= palette.length),
        );
      if (column.values.includes(-1)) entries.push(entry("missing", gray, (own) => own < 0));
      legend.append(element("div", {}, ...entries));
    } else if (column) {
      legend.append(
        element("div", {
          className: "ramp",
          style: `background:linear-gradient(to right,${ramp})`,
        }),
        element(
          "div",
          { className: "ends" },
          ...column.range.map((end) => element("span", {}, rounded(end))),
        ),
      );
    }
  }

  neighborsOf(row) {
    const { neighbors, x } = this.data,
      k = (neighbors?.length ?? 0) / x.length;
    return row < 0 || !k ? [] : [...neighbors.subarray(row * k, (row + 1) * k)];
  }

  // A row's first few columns, the one that gives the color, and the diagnostics.
  describe(row, most, length) {
    const { columns, given, rows } = this.data;
    const shown = columns.filter(
      (column, at) => at < most || at >= given || column === this.column,
    );
    const lines = shown.map((column) => {
      const text = cellText(column, row),
        brief = text && !column.names && columns.indexOf(column) >= given;
      return [column.name, brief ? rounded(column.values[row]) : text];
    });
    return element(
      "table",
      {},
      ...[["row", String(rows[row])], ...lines].map(([name, text]) =>
        element(
          "tr",
          {},
          element("th", {}, shorten(name, 24)),
          element("td", {}, shorten(text, length)),
        ),
      ),
    );
  }

  listOf(rows) {
    const labels = this.data.columns
      .slice(0, this.data.given)
      .filter(({ names }) => names)
      .slice(0, 2);
    return element(
      "ol",
      {},
      ...Array.from(rows, (row) => {
        const text = [
          `row ${this.data.rows[row]}`,
          ...labels.map((column) => cellText(column, row)),
        ].join(" · ");
        return element(
          "li",
          {},
          link(() => this.focus(row), shorten(text, 90)),
        );
      }),
    );
  }

  select(rows, focused = -1) {
    [this.selected, this.focused] = [rows, focused];
    this.view.show(this.colors, rows);
    byId("selection").hidden = !rows;
    if (!rows) return;
    const heading = `${rows.length.toLocaleString("en")} row${rows.length === 1 ? "" : "s"} selected`;
    const near = this.neighborsOf(focused);
    byId("count").textContent = heading;
    byId("details").replaceChildren(
      ...(focused < 0
        ? [this.listOf(rows.subarray(0, 10)), rows.length > 10 ? "and more" : ""]
        : [
            this.describe(focused, 8, 1000),
            ...(near.length
              ? [element("h2", {}, "True neighbors, nearest first"), this.listOf(near)]
              : []),
          ]),
    );
    byId("selection").scrollIntoView({ block: "nearest" });
  }

  focus(row) {
    this.select(row < 0 ? null : Uint32Array.of(row, ...this.neighborsOf(row)), row);
  }

  hover(row, left, top) {
    const tip = byId("tip");
    tip.hidden = row < 0;
    if (row >= 0) {
      tip.replaceChildren(this.describe(row, 6, 200));
      tip.style.left = `${Math.max(0, left + 14 + tip.offsetWidth > this.view.width ? left - 14 - tip.offsetWidth : left + 14)}px`;
      tip.style.top = `${Math.max(0, Math.min(top + 14, this.view.height - tip.offsetHeight))}px`;
    }
    if (row === this.hovered) return;
    this.hovered = row;
    this.drawOverlay();
  }

  drawOverlay() {
    const { view } = this,
      canvas = byId("overlay"),
      pen = canvas.getContext("2d");
    [canvas.width, canvas.height] = [view.canvas.width, view.canvas.height];
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, {
      font: "bold 13px system-ui, sans-serif",
      textAlign: "center",
      strokeStyle: "#fff",
      lineWidth: 3,
      lineJoin: "round",
    });
    for (const [label, place] of Object.entries(this.data.marks)) {
      const [left, top] = view.toScreen(...place.map(view.place));
      pen.strokeText(label, left, top - 6);
      pen.fillText(label, left, top - 6);
    }
    Object.assign(pen, { strokeStyle: "#1c2530b0", lineWidth: 1 });
    for (const neighbor of this.neighborsOf(this.focused)) {
      pen.moveTo(...view.screenOf(this.focused));
      pen.lineTo(...view.screenOf(neighbor));
    }
    for (const row of [this.focused, this.hovered].filter((each) => each >= 0)) {
      const [left, top] = view.screenOf(row);
      pen.moveTo(left + 7, top);
      pen.arc(left, top, 7, 0, 2 * Math.PI);
    }
    this.outline?.forEach((corner, at) => (at ? pen.lineTo(...corner) : pen.moveTo(...corner)));
    pen.stroke();
  }

  listenToControls() {
    const { data } = this;
    let typing;
    byId("search").oninput = ({ target }) => {
      clearTimeout(typing);
      typing = setTimeout(() => {
        const query = target.value.trim(),
          rows = query ? search(data, query) : null;
        if (rows?.length === 1) this.focus(rows[0]);
        else this.select(rows);
      }, 150);
    };
    byId("lasso").onclick = ({ target }) => (target.ariaPressed = target.ariaPressed !== "true");
    byId("reset").onclick = () => this.view.reset();
    byId("clear").onclick = () => {
      byId("search").value = "";
      this.select(null);
    };
    byId("download").onclick = () => {
      const href = URL.createObjectURL(csvOf(data, this.selected));
      element("a", { href, download: "selection.csv" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
    for (const button of byId("findings").querySelectorAll("button")) {
      const { names, values } = data.columns.findLast(({ name }) => name === button.dataset.column);
      const code = names.indexOf(button.dataset.value);
      button.onclick = () => this.select(rowsWhere(values.length, (row) => values[row] === code));
    }
  }

  listenToMap(map) {
    const { view } = this,
      held = new Map();
    const spot = ({ clientX, clientY }) => {
      const { left, top } = map.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    let traveled = 0;
    map.onpointerdown = (event) => {
      if (event.button) return;
      map.setPointerCapture(event.pointerId);
      held.set(event.pointerId, spot(event));
      traveled = held.size > 1 ? Infinity : 0;
      this.outline =
        held.size === 1 && (event.shiftKey || byId("lasso").ariaPressed === "true")
          ? [spot(event)]
          : null;
      this.hover(-1);
    };
    map.onpointermove = (event) => {
      const now = spot(event),
        before = held.get(event.pointerId);
      if (!before) return this.hover(view.pick(...now), ...now);
      const other = [...held.values()].find((each) => each !== before);
      held.set(event.pointerId, now);
      traveled += apart(now, before);
      if (other) view.zoomAt(...other, apart(now, other) / (apart(before, other) || 1));
      else if (!this.outline) view.pan(now[0] - before[0], now[1] - before[1]);
      else if (this.outline.push(now)) this.drawOverlay();
    };
    map.onpointerup = map.onpointercancel = (event) => {
      if (!held.delete(event.pointerId)) return;
      const { outline } = this;
      this.outline = null;
      if (traveled < 4) this.focus(view.pick(...spot(event)));
      else if (outline) this.select(view.inside(outline));
    };
    map.onpointerleave = () => this.hover(-1);
    map.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        this.hover(-1);
        view.zoomAt(
          ...spot(event),
          Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002)),
        );
      },
      { passive: false },
    );
    map.onkeydown = (event) => {
      const step = {
        ArrowLeft: [60, 0],
        ArrowRight: [-60, 0],
        ArrowUp: [0, 60],
        ArrowDown: [0, -60],
      }[event.key];
      const factor = { "+": 1.4, "=": 1.4, "-": 1 / 1.4 }[event.key];
      if (event.ctrlKey || event.metaKey) return;
      if (step) view.pan(...step);
      else if (factor) view.zoomAt(view.width / 2, view.height / 2, factor);
      else if (event.key === "Escape") byId("clear").click();
      else return;
      event.preventDefault();
    };
  }
}

loadData(byId("data"))
  .then((data) => {
    window.explorer = new Explorer(data);
    byId("status").hidden = true;
  })
  .catch(
    (error) =>
      (byId("status").textContent = `The map needs a recent browser with WebGL. ${error.message}`),
  );
