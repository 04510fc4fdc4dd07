// The pages' scripts share one global scope, so each script's top-level declarations are globals for the others.
import { globSync, readFileSync } from "node:fs";

const DECLARATION = /^(?:async )?(function|class|const|let) (\w+)/gm;
const globals: Record<string, string> = { SwaggerUIBundle: "readonly" };

for (const path of globSync(`${import.meta.dirname}/src/**/*.js`)) {
  for (const [, keyword, name] of readFileSync(path, "utf8").matchAll(DECLARATION)) {
    if (name in globals) throw new Error(`${path}: another script also declares the global ${name}`);
    globals[name] = keyword === "let" ? "writable" : "readonly";
  }
}

export default {
  categories: { correctness: "error" },
  env: { browser: true, es2026: true },
  globals,
  rules: {
    eqeqeq: "error",
    "no-undef": "error",
    "no-unused-vars": ["error", { vars: "local" }],
    "no-var": "error",
    "prefer-const": "error",
  },
};
