// Unpacks the page's large parts. It runs first, so that the browser compiles Plotly while it reads the rest.
"use strict";

function unpacked(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length).map((_, n) => text.charCodeAt(n));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// Plotly takes over a second to load on a slow machine. Inline, it would hold up the lists and the panel.
const plotlyLoaded = document.getElementById("plotly") && unpacked("plotly").blob().then((source) => new Promise((onload) => {
  const src = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  document.head.append(Object.assign(document.createElement("script"), { src, onload }));
}));
