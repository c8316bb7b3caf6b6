// Numbers, times and names as people read them.

export const NONE = "–";

const NAMES = new Map(
  Object.entries({
    auc: "AUC",
    ks: "KS",
    f1: "F1",
    r2: "R²",
    rmse: "RMSE",
    mae: "MAE",
    mse: "MSE",
    train: "Training",
    validate: "Validation",
    predict: "Prediction",
    brier: "Brier score",
    evaluate: "Evaluation",
    serve: "Serving",
    multi: "Multi-class",
    sklearn: "scikit-learn",
    pytorch: "PyTorch",
    lightgbm: "LightGBM",
    tensorflow: "TensorFlow",
    onnx: "ONNX",
    coae: "CoAE",
  }),
);

/** Take the algorithms' titles from the registry's table. */
export function learnTitles(algorithms) {
  for (const [name, { title }] of Object.entries(algorithms)) NAMES.set(name, title);
}

export function named(key) {
  if (!key) return NONE;
  return NAMES.get(key) ?? key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");
}

const ifNumber = (write) => (value, ...more) => (Number.isFinite(value) ? write(value, ...more) : NONE);

export const count = ifNumber((value) => value.toLocaleString("en"));

export const score = ifNumber((value) => {
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-3)) return value.toExponential(2);
  return size >= 1000 ? count(Math.round(value)) : value.toFixed(size >= 10 ? 2 : 4);
});

export const fixed = ifNumber((value, digits) => value.toFixed(digits));
export const percent = ifNumber((share, digits = 1) => `${(100 * share).toFixed(digits)}%`);
export const signed = ifNumber((value, digits) => (value > 0 ? "+" : "") + (digits ? value.toFixed(digits) : count(value)));

export const bytes = ifNumber((value) => {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, value)) / 3));
  return `${(value / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
});

export const duration = ifNumber((seconds) => {
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
});

const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });
const HOUR = new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit", timeZoneName: "short" });

export const day = ifNumber((seconds) => DAY.format(seconds * 1000));
/** In the reader's time zone, which it names. */
export const hour = ifNumber((seconds) => HOUR.format(seconds * 1000));
export const moment = ifNumber((seconds) => `${day(seconds)}, ${hour(seconds)}`);
