const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A slider chooses one frame, the output that goes with it, and the number in the code.
for (const slider of all(".slider input")) {
  const demo = slider.closest(".demo");
  slider.addEventListener("input", () => {
    for (const choices of [all(".frame", demo), all("samp", demo)]) {
      choices.forEach((choice, index) => (choice.hidden = index !== slider.valueAsNumber));
    }
    const { label, code } = all(".frame", demo)[slider.valueAsNumber].dataset;
    demo.querySelector("output").value = label;
    demo.querySelector(".moved").textContent = code;
    slider.setAttribute("aria-valuetext", label);
  });
}

for (const button of all(".copy")) {
  button.addEventListener("click", async () => {
    const code = button.parentElement.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent + "\n");
      button.textContent = "Copied";
    } catch {
      // A page that is served without HTTPS has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected: now copy";
    }
    setTimeout(() => (button.textContent = "Copy"), 2500);
  });
}

document.querySelector("#show-code").addEventListener("change", ({ target }) => {
  for (const program of all(".program")) program.open = target.checked;
});

// The contents stay open beside the text where there is room, and are a menu elsewhere.
const contents = document.querySelector("nav details");
const isWide = matchMedia("(min-width: 72rem)");
const resetContents = () => (contents.open = isWide.matches);
isWide.addEventListener("change", resetContents);
for (const link of all("nav a")) link.addEventListener("click", resetContents);
resetContents();

const reading = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const link = all("nav a").find(({ hash }) => hash.slice(1) === target.id);
      link.classList.toggle("current", isIntersecting);
      if (isIntersecting && isWide.matches) {
        link.closest("nav").scrollTop = link.offsetTop - innerHeight / 2;
      }
    }
  },
  { rootMargin: "-30% 0px -70% 0px" },
);
for (const part of all("section, .lecture")) reading.observe(part);
