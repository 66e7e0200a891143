"""Copies the provers' MSM crates into a folder, with a stopwatch in the function that a link hooks.

The folder also gets a `config.toml`, with which Cargo builds the copies.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

# The start of each crate's folder name, the file of its function, and that function.
TIMED = [
    ("halo2curves-axiom-", "src/msm.rs", "pub fn msm_best"),
    ("ark-ec-0.5.", "src/scalar_mul/variable_base/mod.rs", "    fn msm_bigint"),
]

STOPWATCH = """
struct Stopwatch(std::time::Instant);
impl Drop for Stopwatch {
    fn drop(&mut self) {
        let millis = self.0.elapsed().as_secs_f64() * 1e3;
        std::eprint!("{}", std::format!("stock MSM, {millis:.2} ms\\n"));
    }
}
let _stopwatch = Stopwatch(std::time::Instant::now());
"""


def main() -> None:
    out = Path(sys.argv[1])
    metadata = subprocess.check_output(
        ["cargo", "metadata", "--format-version=1", "--locked"]
    )
    folders = [
        Path(each["manifest_path"]).parent for each in json.loads(metadata)["packages"]
    ]
    copies = []
    for prefix, file, function in TIMED:
        (folder,) = (folder for folder in folders if folder.name.startswith(prefix))
        copy = out / folder.name
        copies.append(str(copy))
        source = (folder / file).read_text()
        (opening,) = re.findall(rf"^{function}\b[^{{]*{{", source, re.MULTILINE)
        timed = source.replace(opening, opening + STOPWATCH)
        if not (copy / file).exists() or (copy / file).read_text() != timed:
            shutil.copytree(folder, copy, dirs_exist_ok=True)
            (copy / file).write_text(timed)
    (out / "config.toml").write_text(
        f"paths = {json.dumps(copies, ensure_ascii=False)}\n"
    )


if __name__ == "__main__":
    main()
