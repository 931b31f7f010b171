"""Sources that release 0.4 read by other rules. tests/stored/0003/sources has what it made of them."""

import numpy as np
import pandas as pd
from PIL import Image


def write_sources(folder):
    """Each source's `data` section, by its name."""
    rng = np.random.RandomState(0)  # its stream never changes
    table = pd.DataFrame(
        {
            "customer": np.arange(1001, 1201),
            "size": np.where(rng.rand(200) < 0.1, np.nan, rng.randn(200).round(2)),
            "fee": np.where(np.arange(200) == 7, 999_999_999, rng.randint(3000, size=200)),
            "region": rng.choice(["NA", "EU", "None", ""], 200),
            "day": rng.choice(["2024-01-31", "2024-02-29"], 200),
            "cost": rng.choice(["$5", "$10"], 200),
        }
    )
    table["label"] = np.where(table["size"].fillna(0) + (table.region == "NA") > 0, "01", "2")
    pd.concat([table, table[:20]]).to_csv(folder / "table.csv")
    table.assign(label=table.fee / 7).to_csv(folder / "amounts.csv", sep=";", decimal=",", index=False)
    (folder / "parts").mkdir()
    table[:150].assign(label=table.fee % 2 == 0).to_parquet(folder / "parts/trainset.parquet")
    table[150:].assign(label=table.fee % 2 == 0).to_parquet(folder / "parts/testset.parquet")
    np.savez(folder / "times.npz", x=1_700_000_000 + rng.randint(999, size=(60, 2)), y=np.arange(60) % 2)
    pictures = []
    for number in range(60):
        pixels = rng.randint(256, size=(8, 8, 4)).astype(np.uint8)
        image = Image.fromarray(pixels if number % 3 else pixels[..., 0].astype(np.uint16) * 200)
        path = folder / f"photos/{'train' if number < 40 else 'val'}/c{number % 2}/{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
        pictures.append({"bytes": path.read_bytes()})
    pd.DataFrame({"image": pictures, "label": np.arange(60) % 3}).to_parquet(folder / "pictures.parquet")
    names = ["table.csv", "amounts.csv", "parts", "times.npz", "photos", "pictures.parquet"]
    sections = {name: {"source": str(folder / name)} for name in names}
    return sections | {
        "overlap": sections["photos"] | {"test": str(folder / "photos/val"), "validation": 0.2}
    }
