// Saving any figure as SVG or PNG, and the helpers that the explorer shares.
const SVG = "http://www.w3.org/2000/svg", PNG_SCALE = 3, PADDING = 12;
const byId = (id) => document.getElementById(id);
const bytes = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

function element(tag, ...content) {
  const made = document.createElement(tag);
  made.append(...content);
  return made;
}

function download(blob, name) {
  Object.assign(element("a"), { href: URL.createObjectURL(blob), download: name }).click();
}

async function asPng(svg) {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  await image.decode();
  const canvas = Object.assign(element("canvas"), { width: PNG_SCALE * image.width, height: PNG_SCALE * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((done) => canvas.toBlob(done));
}

function offerSaving(place, title, drawn) {
  const name = title.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-") ?? "figure";
  const kinds = { svg: (svg) => new Blob([svg], { type: "image/svg+xml" }), png: asPng };
  for (const [ending, file] of Object.entries(kinds)) {
    const button = Object.assign(element("button", `Save ${ending.toUpperCase()}`), { type: "button" });
    button.setAttribute("aria-label", `Save ${ending.toUpperCase()} of ${title}`);
    button.addEventListener("click", async () => download(await file(await drawn()), `${name}.${ending}`));
    place.append(button);
  }
}

function drawing(tag, attributes, ...content) {
  const made = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...content);
  return made;
}

// A figure's legend, titles and panels as one file, where the page has laid them out.
function composed(figure) {
  const parts = [...figure.querySelectorAll("svg, h4, bdi")], boxes = parts.map((part) => part.getBoundingClientRect());
  const edge = (side, pick) => pick(...boxes.map((box) => box[side]));
  const [left, top] = [edge("left", Math.min) - PADDING, edge("top", Math.min) - PADDING];
  const [width, height] = [edge("right", Math.max) + PADDING - left, edge("bottom", Math.max) + PADDING - top].map(Math.ceil);
  const placed = parts.map((part, at) => {
    const box = boxes[at], [x, y] = [box.left - left, box.top - top];
    if (part.tagName !== "svg") return drawing("text", { x: x + box.width / 2, y: y + box.height / 2, class: "label" }, part.textContent);
    return drawing("svg", { x, y, width: box.width, height: box.height, viewBox: part.getAttribute("viewBox") }, ...part.cloneNode(true).childNodes);
  });
  const style = drawing("style", {}, `${byId("drawing-style").textContent} svg { font-family: Helvetica, Arial, sans-serif; }`);
  const paper = drawing("rect", { width, height, fill: "#fff" });
  return new XMLSerializer().serializeToString(drawing("svg", { width, height, viewBox: `0 0 ${width} ${height}` }, style, paper, ...placed));
}

for (const figure of document.querySelectorAll("figure:has(.panels)")) {
  const place = Object.assign(element("div"), { className: "saving" });
  offerSaving(place, figure.querySelector("h3").textContent, () => composed(figure));
  figure.append(place);
}
