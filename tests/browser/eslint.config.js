// Run from the top of the repository, which the paths here start from.
import js from "@eslint/js";
import globals from "globals";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "max-lines": ["error", 500],
      "no-restricted-properties": [
        "error",
        ...MARKUP.map((property) => ({ property, message: "Tokens are text, never markup." })),
      ],
    },
  },
  { files: ["server/web/**"], languageOptions: { globals: globals.browser } },
  {
    // Tests hand functions to the page, so they use both sets.
    files: ["tests/browser/**"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
