// The points on the screen. A frame draws as many as fit in its time, in random order, and later
// frames add the rest, so panning stays smooth at any size and on any graphics card.
"use strict";

class View {
  budget = 50_000;
  center = [0, 0];
  zoom = 1;
  layers = [];
  #last = null;
  #waiting = false;

  constructor(canvas, x, y, onChange) {
    Object.assign(this, { canvas, onChange });
    const ends = [x, y].map((axis) => [
      axis.reduce((a, b) => Math.min(a, b)),
      axis.reduce((a, b) => Math.max(a, b)),
    ]);
    const half = Math.max(...ends.map(([low, high]) => high - low)) / 2 || 1;
    this.place = (value, axis) => (value - (ends[axis][0] + ends[axis][1]) / 2) / half;
    this.spans = ends.map(([low, high]) => Math.max(0.05, (high - low) / half));
    [this.x, this.y] = [x, y].map((values, axis) =>
      new Float32Array(x.length).map((_, row) => this.place(values[row], axis)),
    );
    this.regl = createREGL({
      canvas,
      attributes: { antialias: false, alpha: false, preserveDrawingBuffer: true },
    });
    const prop = this.regl.prop;
    this.command = this.regl({
      vert: `attribute vec2 place; attribute vec4 color; varying vec4 ink; varying float width;
        uniform vec2 center, scale; uniform float size, fade, depth, opacity;
        void main() {
          gl_Position = vec4((place - center) * scale, depth, 1);
          gl_PointSize = width = size;
          ink = vec4(mix(color.rgb, vec3(0.92), fade), opacity);
        }`,
      frag: `precision mediump float; varying vec4 ink; varying float width;
        void main() {
          float cover = width < 2.0 ? 1.0 : min(1.0, (0.5 - length(gl_PointCoord - 0.5)) * width + 0.3);
          if (cover <= 0.0) discard;
          gl_FragColor = vec4(ink.rgb, ink.a * cover);
        }`,
      attributes: { place: prop("places"), color: { buffer: prop("colors"), normalized: true } },
      uniforms: Object.fromEntries(
        ["center", "scale", "size", "fade", "depth", "opacity"].map((name) => [name, prop(name)]),
      ),
      blend: { enable: true, func: { src: "src alpha", dst: "one minus src alpha" } },
      depth: { func: "lequal" },
      primitive: "points",
      offset: prop("drawn"),
      count: prop("count"),
    });
    this.regl.on("restore", () => this.show(...this.shown));
    new ResizeObserver(() => this.#resize()).observe(canvas);
    this.#resize();
  }

  #resize() {
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    [this.canvas.width, this.canvas.height] = [this.width, this.height].map((side) =>
      Math.max(1, side * devicePixelRatio),
    );
    this.redraw();
  }

  // Pixels for one unit of the map.
  get scale() {
    return 0.92 * this.zoom * Math.min(this.width / this.spans[0], this.height / this.spans[1]);
  }

  get complete() {
    return this.layers.every(({ drawn, n }) => drawn >= n);
  }

  #layer(rows, colors) {
    const n = rows.length,
      order = rows.slice(),
      places = new Float32Array(2 * n),
      words = new Uint32Array(n);
    for (let at = 0, seed = 1; at < n; at++) {
      seed = (seed * 48271) % 2147483647;
      const other = at + (seed % (n - at)),
        row = order[other];
      order[other] = order[at];
      places[2 * at] = this.x[row];
      places[2 * at + 1] = this.y[row];
      words[at] = colors[row];
    }
    return {
      n,
      places: this.regl.buffer(places),
      colors: this.regl.buffer(new Uint8Array(words.buffer)),
    };
  }

  // Color the rows. With a selection, the others fade.
  show(colors, selected) {
    const keep = this.shown?.[0] === colors && this.shown[1] !== selected ? 1 : 0;
    for (const layer of this.layers.splice(keep))
      [layer.places, layer.colors].forEach((buffer) => buffer.destroy());
    if (!keep)
      this.layers.push(
        this.#layer(
          rowsWhere(colors.length, () => true),
          colors,
        ),
      );
    if (selected?.length) this.layers.push(this.#layer(selected, colors));
    this.shown = [colors, selected];
    this.redraw();
  }

  redraw() {
    for (const layer of this.layers) layer.drawn = 0;
    this.#request();
  }

  #request() {
    if (!this.#waiting) requestAnimationFrame((time) => this.#frame(time));
    this.#waiting = true;
  }

  #frame(time) {
    this.#waiting = false;
    if (this.#last !== null) {
      const took = time - this.#last;
      this.budget = Math.round(
        Math.max(10_000, Math.min(4e6, this.budget * (took > 36 ? 0.7 : took < 20 ? 1.2 : 1))),
      );
    }
    this.#last = null;
    if (this.complete) return;
    this.regl.poll();
    if (this.layers[0].drawn === 0) {
      this.regl.clear({ color: [1, 1, 1, 1], depth: 1 });
      this.onChange();
    }
    const scale = [(2 * this.scale) / this.width, (2 * this.scale) / this.height];
    const sizeFor = (n) => Math.max(1, Math.min(8, (0.7 * this.scale) / Math.sqrt(n)));
    this.layers.forEach((layer, top) => {
      const count = Math.min(this.budget, layer.n - layer.drawn),
        size = sizeFor(this.layers[0].n);
      const look = top
        ? { size: Math.max(size, sizeFor(layer.n) * 0.8), fade: 0, depth: 0 }
        : { size, fade: this.shown[1] ? 0.78 : 0, depth: 0.5 };
      const opacity = look.size > 1 ? 0.85 : 0.6;
      if (count)
        this.command({
          ...layer,
          ...look,
          size: look.size * devicePixelRatio,
          opacity,
          count,
          scale,
          center: this.center,
        });
      layer.drawn += count;
      if (count === this.budget) this.#last = time;
    });
    if (this.#last !== null) this.#request();
  }

  toScreen(x, y) {
    return [
      this.width / 2 + (x - this.center[0]) * this.scale,
      this.height / 2 - (y - this.center[1]) * this.scale,
    ];
  }

  screenOf(row) {
    return this.toScreen(this.x[row], this.y[row]);
  }

  toMap(left, top) {
    return [
      this.center[0] + (left - this.width / 2) / this.scale,
      this.center[1] - (top - this.height / 2) / this.scale,
    ];
  }

  pan(right, down) {
    this.center = this.toMap(this.width / 2 - right, this.height / 2 - down);
    this.redraw();
  }

  zoomAt(left, top, factor) {
    const held = this.toMap(left, top);
    this.zoom = Math.max(0.3, Math.min(20_000, this.zoom * factor));
    const [nowLeft, nowTop] = this.toScreen(...held);
    this.pan(left - nowLeft, top - nowTop);
  }

  reset() {
    [this.center, this.zoom] = [[0, 0], 1];
    this.redraw();
  }

  // The nearest row within a few pixels, or -1.
  pick(left, top) {
    const [atX, atY] = this.toMap(left, top),
      { x, y } = this;
    let best = -1,
      least = (10 / this.scale) ** 2;
    for (let row = 0; row < x.length; row++) {
      const across = x[row] - atX,
        up = y[row] - atY,
        square = across * across + up * up;
      if (square < least) [best, least] = [row, square];
    }
    return best;
  }

  // The rows inside an outline on the screen. A painted mask spares testing each against each edge.
  inside(outline) {
    const { width, height, scale, x, y } = this,
      [left, top] = this.toScreen(0, 0);
    const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    outline.forEach((corner) => pen.lineTo(...corner));
    pen.fill();
    const mask = pen.getImageData(0, 0, width, height).data;
    return rowsWhere(x.length, (row) => {
      const across = Math.floor(left + x[row] * scale),
        down = Math.floor(top - y[row] * scale);
      return across >= 0 && across < width && mask[4 * (down * width + across) + 3] > 127;
    });
  }
}
