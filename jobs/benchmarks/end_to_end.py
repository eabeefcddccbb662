"""50,000 JPEGs of 250 × 250 to an evaluated index: --preset paper, --as-indexed, whole processes."""

import shutil

from jobs.benchmarks.common import command, jpeg_folder, process, scratch, versus

JOB = 'source = "photos"\nindex = "index"\npreset = "paper"\n[evaluate]\nas_indexed = true\n'


def run():
    with scratch() as folder:
        photos, index = jpeg_folder(folder / "photos", range(50_000)), folder / "index"
        (folder / "job.toml").write_text(JOB)
        jobs, pairs, peers = [], [], []
        for _ in range(3):
            pairs.append(
                (
                    command("build", photos, index, "--preset", "paper"),
                    command("evaluate", index, "--as-indexed"),
                )
            )
            shutil.rmtree(index)
            jobs.append(command("run", folder / "job.toml", "--json"))
            shutil.rmtree(index)
            peers.append(process("-m", "jobs.benchmarks.glue", photos))
    job, peer = min(jobs), min(peers)
    rates = job.json()["evaluate"]["rank1"], peer.json()["rank1"]
    assert abs(rates[0] - rates[1]) < 0.02
    versus(
        "`run`, with its report",
        job.seconds,
        "Pillow, scikit-learn and FAISS",
        peer.seconds,
        2,
        "rank-1 {:.3f} and {:.3f}".format(*rates),
    )
    versus(
        "`build`, then `evaluate`", min(a.seconds + b.seconds for a, b in pairs), "the same", peer.seconds, 2
    )
    ours, theirs = job.total_bytes / 1e9, peer.total_bytes / 1e9
    print(f"  peak memory: {ours:.2f} GB; the peer {theirs:.2f} GB (target: half)")
