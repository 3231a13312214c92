// Unpacks the page's large parts. It runs first, so that the browser compiles Plotly while it reads the rest.
"use strict";

function unpacked(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function loadLibrary(id) {
  const src = URL.createObjectURL(new Blob([await unpacked(id).blob()], { type: "text/javascript" }));
  await new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src, onload })));
}

// Plotly takes over a second to load on a slow machine. Inline, it would hold up the lists and the panel.
const plotlyLoaded = document.getElementById("plotly") && loadLibrary("plotly");
