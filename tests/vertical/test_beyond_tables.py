import json

import numpy as np
from PIL import Image

from leveret_core.data.source import Source
from tests.support.vertical import LATTICE, predict, save, small_job, train, write_tables


def accuracy(job, folder, bank, source):
    sites = {"bureau": {"datasets": {"bureau": source}}}
    predicted = predict(job, folder, train(job, folder, sites=sites), sites=sites)
    return (predicted["prediction"] == bank["y"]).mean()


def test_a_host_brings_a_folder_of_images(tmp_path):
    bank, rng = write_tables(tmp_path, rows=60)["bank"], np.random.default_rng(0)
    (tmp_path / "scans").mkdir()
    for one, label in zip(bank["id"], bank["y"], strict=True):
        pixels = rng.integers(60, size=(8, 8, 3), dtype=np.uint8)
        pixels[..., label] += 150
        Image.fromarray(pixels).save(tmp_path / "scans" / f"{one}.png")
    job = small_job(encrypt_param=LATTICE, epochs=6, batch_size=20)
    job["parties"]["bureau"] |= {
        "bottom": [{"layer": "Conv2d", "out_channels": 3, "kernel_size": 3}, {"layer": "Tanh"}],
        "dataset_param": {"dataset_name": "image", "param": {"center_crop": True, "center_crop_shape": 6}},
    }
    assert accuracy(job, tmp_path, bank, Source(path=tmp_path / "scans", loader="image")) > 0.95


def test_a_host_brings_text(tmp_path):
    bank = write_tables(tmp_path, rows=60)["bank"]
    save(tmp_path, notes=bank[["id"]].assign(text=np.where(bank["y"], "pays late", "pays early")))
    words = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "pays", "late", "early"])}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "[UNK]"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    source = Source(
        path=tmp_path / "notes.csv", loader="text", tokenizer=str(tmp_path / "tokenizer.json"), max_length=3
    )
    job = small_job(epochs=10)
    job["parties"]["bureau"]["bottom"] = [{"layer": "Embedding", "num_embeddings": 5, "embedding_dim": 4}]
    assert accuracy(job, tmp_path, bank, source) > 0.95


SIGNALS = """
import numpy as np

class Signals:
    def load(self, path):
        self.rows = [line.split() for line in open(path)]

    def get_sample_ids(self):
        return [row[0] for row in self.rows]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return np.array(self.rows[index][1:], np.float32)
"""


def test_a_host_brings_a_dataset_class_of_its_own(tmp_path, monkeypatch):
    bank = write_tables(tmp_path, rows=60)["bank"]
    lines = (f"{one} {2 * label - 1} 0.5\n" for one, label in zip(bank["id"], bank["y"], strict=True))
    (tmp_path / "signals.dat").write_text("".join(lines))
    (tmp_path / "host_signals.py").write_text(SIGNALS)
    monkeypatch.syspath_prepend(tmp_path)
    source = Source(
        path=tmp_path / "signals.dat", loader="custom", module="host_signals", class_name="Signals"
    )
    job = small_job(epochs=10)
    job["parties"]["bureau"]["bottom"] = [{"layer": "Linear", "out_features": 4}]
    assert accuracy(job, tmp_path, bank, source) > 0.95
