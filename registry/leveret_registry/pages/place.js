// Whether the pages can open what is sealed. `leveret ui` serves this file with `true`.

export const LOCAL = false;
