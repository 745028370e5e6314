// Shows the figures of the stop that each slider is at, from the JSON beside it.
for (const card of document.querySelectorAll(".slider")) {
  const stops = JSON.parse(card.querySelector("script").textContent);
  const input = card.querySelector("input");
  const show = () => {
    const [position, figures, advice] = stops[input.value];
    card.querySelector("label b").textContent = position;
    card.querySelector(".advice").textContent = advice;
    card.querySelectorAll("dl > div").forEach((figure, place) => {
      const [value, remark] = figure.querySelectorAll("dd");
      [, value.textContent, remark.textContent] = figures[place];
    });
    const spoken = figures.map(([name, value]) => `${name} ${value}`);
    input.setAttribute("aria-valuetext", [position, ...spoken].join(", "));
  };
  input.addEventListener("input", show);
  show();
}
