"use strict";
const [rule, test, search, shown] = ["rule", "test", "search", "shown"].map((id) => document.getElementById(id));
const findings = [...document.querySelectorAll(".finding")];

function filter() {
  const words = search.value.toLowerCase();
  for (const finding of findings) {
    finding.hidden =
      (rule.value !== "" && finding.dataset.rule !== rule.value) ||
      (test.value !== "" && finding.dataset.test !== test.value) ||
      (words !== "" && !finding.textContent.toLowerCase().includes(words));
  }
  shown.value = `${findings.filter((finding) => !finding.hidden).length} of ${findings.length}`;
}

if (findings.length > 0) {
  for (const control of [rule, test, search]) {
    control.addEventListener("input", filter);
    control.addEventListener("change", filter);
  }
  for (const link of document.querySelectorAll("#overview a")) {
    link.addEventListener("click", () => Object.assign(document.querySelector(link.hash), { hidden: false, open: true }));
  }
  // Browsers restore the controls after a reload.
  addEventListener("pageshow", filter);
}
