// The explorer. Users' text reaches the page only through textContent, and plotly only through `plain`.
const data = JSON.parse(byId("explorer-data").textContent);
const DIM = data.mean[0].length, STYLES = 20, INK = "#1f2933", RED = "#d55e00";
const MARKERS = ["circle", "triangle-up", "square", "diamond", "triangle-down"];
const LAYOUT = { font: { size: 12, color: INK }, paper_bgcolor: "#fff", plot_bgcolor: "#fff", height: 400 };
const CONFIG = { displayModeBar: false, responsive: true, showTips: false, typesetMath: false };
const rows = data.ids.map((_, row) => row);
const state = { specimen: null, onPath: false, selected: new Set() };

// plotly reads its text as HTML, and as mathematics between dollars.
const plain = (text) => String(text).replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const short = (text) => (text.length > 28 ? `${text.slice(0, 19)}…${text.slice(-8)}` : text);
const chosen = (id) => data.columns[byId(id).value];

function unpacked({ scales, steps }) {
  const numbers = new DataView(bytes(steps).buffer);
  return scales.map((scale, row) => () => scale === null ? null : data.mean.map((point, k) =>
    point.map((_, axis) => scale * numbers.getInt16(2 * ((row * data.mean.length + k) * DIM + axis), true))));
}
const offsets = unpacked(data.offsets);
const paths = data.paths.map((path) => ({ ...path, shapes: unpacked(path.shapes) }));

function pointTrace(members, more) {
  const [x, y] = [chosen("x"), chosen("y")];
  return {
    type: "scatter", mode: "markers", hoverinfo: "text", customdata: members,
    x: members.map((row) => x.values[row]), y: members.map((row) => y.values[row]),
    text: members.map((row) => plain(short(data.ids[row]))),
    selectedpoints: state.selected.size ? members.flatMap((row, at) => (state.selected.has(row) ? [at] : [])) : null,
    ...more, marker: { size: rows.length > 1000 ? 4 : 7, opacity: 0.8, ...more.marker },
  };
}

function colouredTraces() {
  const colour = chosen("colour");
  if (!colour) return [pointTrace(rows, { showlegend: false, marker: { color: data.palette[0] } })];
  if (!colour.codes) {
    const colorbar = { title: { text: plain(short(colour.name)), side: "right" }, thickness: 12 };
    const known = rows.filter((row) => colour.values[row] !== null);
    return [
      pointTrace(rows.filter((row) => colour.values[row] === null), { showlegend: false, marker: { color: data.faint } }),
      pointTrace(known, { showlegend: false, marker: { color: known.map((row) => colour.values[row]), colorscale: "Viridis", colorbar } }),
    ];
  }
  const named = colour.names.slice(0, STYLES).map((name, code) => {
    const style = colour.styles?.[code] ?? code;
    return pointTrace(rows.filter((row) => colour.codes[row] === code), {
      name: plain(short(name)), showlegend: true,
      marker: { color: data.palette[style % data.palette.length], symbol: MARKERS[style % MARKERS.length] },
    });
  });
  const others = rows.filter((row) => colour.codes[row] < 0 || colour.codes[row] >= STYLES);
  const grey = pointTrace(others, { name: "other or none", marker: { color: data.faint } });
  return grey.x.some((value) => value !== null) ? [grey, ...named] : named;
}

function drawScatter() {
  const axis = (column) => ({ title: { text: plain(column.title ?? column.name), standoff: 8 }, zeroline: false, showgrid: false, showline: true, linecolor: "#9aa5b1", automargin: true });
  const ring = { showlegend: false, hoverinfo: "skip", selectedpoints: null, marker: { size: 15, symbol: "circle-open", color: INK, opacity: 1, line: { width: 2 } } };
  const [x, y] = [chosen("x"), chosen("y")];
  return Plotly.react("scatter", [...colouredTraces(), pointTrace(state.specimen === null ? [] : [state.specimen], ring)], {
    ...LAYOUT, margin: { l: 65, r: 10, t: 30, b: 45 }, xaxis: axis(x), yaxis: axis(y), hovermode: "closest",
    dragmode: byId("dragging").value, uirevision: `${x.name} ${y.name}`, selections: [],
    legend: { orientation: "h", yanchor: "bottom", y: 1, itemsizing: "constant", font: { size: 11 } },
  }, CONFIG);
}

function onPath() {
  const path = paths[byId("path").value], [first, last] = [path.at[0], path.at.at(-1)];
  const at = first + ((last - first) * byId("along").value) / byId("along").max;
  const next = Math.max(path.at.findIndex((place) => place >= at), 1);
  const share = (at - path.at[next - 1]) / (path.at[next] - path.at[next - 1]) || 0;
  const [a, b] = [path.shapes[next - 1](), path.shapes[next]()];
  const moves = a.map((point, k) => point.map((value, axis) => value + share * (b[k][axis] - value)));
  return { moves, title: `${path.name}, ${path.unit}: ${Number(at.toPrecision(3))}` };
}

function flattened([x, y, z = 0]) {
  const [yaw, pitch] = ["yaw", "pitch"].map((id) => (byId(id).value * Math.PI) / 180);
  const depth = z * Math.cos(yaw) - x * Math.sin(yaw);
  return [x * Math.cos(yaw) + z * Math.sin(yaw), y * Math.cos(pitch) - depth * Math.sin(pitch)];
}

function lineTrace(lines, color, width) {
  const along = (axis) => lines.flatMap(([a, b]) => [a[axis], b[axis], null]);
  return { type: "scatter", mode: "lines", hoverinfo: "skip", x: along(0), y: along(1), line: { color, width } };
}

function shapeTraces(points, color, name) {
  const dots = { type: "scatter", mode: "markers", hoverinfo: "text", name, text: data.landmarks.map(plain) };
  return [
    lineTrace(data.links.map(([a, b]) => [points[a], points[b]]), color, 1.5),
    { ...dots, x: points.map((p) => p[0]), y: points.map((p) => p[1]), marker: { color, size: points.length > 60 ? 3 : 6 } },
  ];
}

function drawShape() {
  const factor = Number(byId("magnify").value), mean = data.mean.map(flattened);
  let { moves, title } = state.onPath ? onPath() : { moves: null, title: "The mean shape" };
  if (!state.onPath && state.specimen !== null) {
    moves = offsets[state.specimen]();
    title = short(data.ids[state.specimen]) + (moves ? "" : " has missing landmarks");
  }
  const traces = shapeTraces(mean, moves ? data.faint : INK, "mean");
  const points = moves?.map((move, k) => flattened(move.map((value, axis) => data.mean[k][axis] + factor * value)));
  if (points) {
    traces.push(lineTrace(points.map((point, k) => [mean[k], point]), data.faint, 1), ...shapeTraces(points, RED, "shown"));
    title += factor > 1 ? ` (differences × ${factor})` : "";
  }
  // The range rests on the mean, so that the picture stands still while a shape moves or turns.
  const middle = data.mean[0].map((_, axis) => data.mean.reduce((sum, point) => sum + point[axis], 0) / mean.length);
  const radius = Math.max(...data.mean.map((point) => Math.hypot(...point.map((value, axis) => value - middle[axis]))));
  const centre = flattened(middle);
  const reach = Math.max(1.15 * radius, ...(points ?? []).flatMap((point) => point.map((value, axis) => 1.03 * Math.abs(value - centre[axis])))) || 1;
  const axis = (at) => ({ visible: false, fixedrange: true, range: [centre[at] - reach, centre[at] + reach] });
  return Plotly.react("shape", traces, {
    ...LAYOUT, margin: { l: 5, r: 5, t: 30, b: 5 }, title: { text: plain(title), font: { size: 13 } },
    showlegend: false, dragmode: false, hovermode: "closest", xaxis: axis(0), yaxis: { ...axis(1), scaleanchor: "x" },
  }, CONFIG);
}

function describe(row) {
  const value = (column) => (column.codes ? column.names[column.codes[row]] : column.values[row]) ?? "–";
  const flags = Object.entries(data.flags).filter(([, marks]) => row in marks)
    .map(([name, marks]) => name.replaceAll("_", " ") + (marks[row] ? ` (${marks[row]})` : ""));
  const facts = [
    ["id", data.ids[row]], ["flags", flags.join(", ") || "none"],
    ...data.columns.filter((column) => !column.axis).map((column) => [column.name, value(column)]),
  ];
  byId("details").replaceChildren(...facts.map(([name, text]) => element("tr", element("th", name), element("td", text))));
}

function show(row) {
  Object.assign(state, { specimen: row, onPath: false });
  byId("found").textContent = `Showing ${data.ids[row]}.`;
  describe(row);
  drawScatter();
  drawShape();
}

function search(text) {
  const wanted = text.trim().toLowerCase(), sampled = rows.length < data.total;
  const exact = data.ids.includes(text) ? data.ids.indexOf(text) : data.ids.findIndex((id) => id.toLowerCase() === wanted);
  const like = rows.filter((row) => data.ids[row].toLowerCase().includes(wanted));
  if (!wanted) return;
  if (exact >= 0) return show(exact);
  if (like.length && !sampled) show(like[0]);
  const held = `${rows.length.toLocaleString("en")} of ${data.total.toLocaleString("en")} specimens`;
  const missing = sampled ? `“${text}” is not among the ${held} that this page holds; specimens.csv has them all.` : `No specimen is called “${text}”.`;
  const others = like.slice(0, 5).map((row) => data.ids[row]).join(", ") + (like.length > 5 ? ` and ${like.length - 5} more` : "");
  byId("found").textContent = missing + (like.length ? ` Ids that contain it: ${others}.` : "");
}

function select(members) {
  state.selected = new Set(members);
  const sampled = rows.length < data.total ? ", of those that this page holds" : "";
  byId("selected").textContent = members.length ? `${state.selected.size} selected${sampled}.` : "None is selected.";
  byId("save-ids").disabled = !members.length;
  return drawScatter();
}

function groupOf(row) {
  const codes = chosen("colour")?.codes;
  return codes ? rows.filter((other) => codes[other] === codes[row]) : rows;
}

function turnByDragging() {
  let last = null;
  byId("shape").style.cssText = "cursor: grab; touch-action: pan-y";
  byId("shape").addEventListener("pointerdown", (event) => (last = event));
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (last = null));
  addEventListener("pointermove", (event) => {
    if (!last) return;
    byId("yaw").value = ((Number(byId("yaw").value) + event.clientX - last.clientX + 540) % 360) - 180;
    byId("pitch").value = Number(byId("pitch").value) + event.clientY - last.clientY;
    last = event;
    drawShape();
  });
}

function fill(id, items, wanted) {
  byId(id).append(...items.flatMap((item, at) => (wanted(item) ? [new Option(short(item.name), at)] : [])));
}

function listen() {
  const on = (ids, type, action) => ids.forEach((id) => byId(id).addEventListener(type, action));
  const step = (by) => show(((state.specimen ?? Math.min(-by, 0)) + by + rows.length) % rows.length);
  const add = (members) => state.specimen !== null && select([...state.selected, ...members(state.specimen)]);
  on(["x", "y", "colour", "dragging"], "change", drawScatter);
  on(["magnify", "yaw", "pitch"], "input", drawShape);
  on(["path", "along"], "input", () => ((state.onPath = paths.length > 0), drawShape()));
  on(["search"], "change", (event) => search(event.target.value));
  on(["previous"], "click", () => step(-1));
  on(["next"], "click", () => step(1));
  on(["pick"], "click", () => add((row) => [row]));
  on(["pick-group"], "click", () => add(groupOf));
  on(["clear"], "click", () => select([]));
  on(["save-ids"], "click", () => {
    const lines = rows.filter((row) => state.selected.has(row)).map((row) => `${data.ids[row]}\n`);
    download(new Blob(lines, { type: "text/plain" }), "selected.txt");
  });
  byId("scatter").on("plotly_click", (event) => show(event.points[0].customdata));
  byId("scatter").on("plotly_selected", (event) => event?.lassoPoints && select(event.points.map((point) => point.customdata)));
  for (const place of document.querySelectorAll("[data-plot]")) {
    const name = place.dataset.plot;
    offerSaving(place, name, async () => decodeURIComponent((await Plotly.toImage(name, { format: "svg", width: 640, height: 480 })).replace(/^[^,]*,/, "")));
  }
}

async function start() {
  const packed = new Blob([bytes(byId("library").dataset.packed.replace(/^[^,]*,/, ""))]);
  const script = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).text();
  document.head.append(element("script", script));
  for (const id of ["x", "y"]) fill(id, data.columns, (column) => column.values);
  byId("y").selectedIndex = Math.min(1, byId("y").length - 1);
  fill("colour", data.columns, (column) => !column.axis && (column.colours ?? true));
  byId("colour").append(new Option("nothing", ""));
  // A clustering comes first even if it found one group: its other divisions would suggest groups that are not there.
  const first = data.columns.findIndex((column) => column.styles || (column.colours && column.names.length > 1 && column.names.length <= STYLES));
  byId("colour").value = first < 0 ? "" : first;
  fill("path", paths, () => true);
  for (const control of document.querySelectorAll(".solid")) control.hidden = DIM < 3;
  if (DIM === 3) turnByDragging();
  for (const part of document.querySelectorAll("#explorer, #explorer-link")) part.hidden = false;
  await Promise.all([select([]), drawShape()]);
  listen();
  byId("explorer").dataset.ready = "";
}

if (data.columns.some((column) => column.values)) start();
