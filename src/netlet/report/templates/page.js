// Draws each chart from the JSON beside it, in one house style.
const axis = {
  automargin: true,
  gridcolor: "#edf0f5",
  linecolor: "#d5dae3",
  showline: true,
  zeroline: false,
  exponentformat: "SI",
  ticklabelstandoff: 4,
  title: { standoff: 10 },
};
const template = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#465063" },
    margin: { l: 10, r: 12, t: 10, b: 10 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    hoverlabel: { namelength: -1 },
    hovermode: "closest",
    xaxis: axis,
    yaxis: axis,
  },
};
// On a touch screen a drag must scroll the page rather than zoom a chart.
const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";

for (const plot of document.querySelectorAll(".plot")) {
  const { data, layout } = JSON.parse(plot.nextElementSibling.textContent);
  const drag = layout.scene ? {} : { dragmode };
  const config = { displayModeBar: false, responsive: true, scrollZoom: false };
  // Plotly writes the axes' ranges into the layout, so each drawing gets a copy.
  const draw = (traces) =>
    Plotly.newPlot(plot, traces, { ...structuredClone(layout), ...drag, height: undefined, template }, config);
  const picker = plot.parentElement.querySelector("select");
  const choices = picker && JSON.parse(plot.parentElement.lastElementChild.textContent);
  picker?.addEventListener("change", () => draw(choices[picker.selectedIndex]));
  draw(picker ? choices[picker.selectedIndex] : data);
}
