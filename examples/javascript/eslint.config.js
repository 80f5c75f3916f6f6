import js from "@eslint/js";

export default [{ ignores: ["generated"] }, js.configs.recommended, { languageOptions: { globals: { TextDecoder: "readonly" } } }];
