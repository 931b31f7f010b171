"""Writes photos/CLASS/N.png, from scikit-learn's handwritten digits (Alpaydin and Kaynak)."""

from pathlib import Path

from PIL import Image
from sklearn.datasets import load_digits

NAMES = ["zero", "one", "two", "three"]

digits = load_digits(n_class=len(NAMES))
for number, (pixels, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
    folder = Path(__file__).with_name("photos") / NAMES[digit]
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray((pixels * 15).astype("uint8")).save(folder / f"{number}.png")
