"""`lit-batching-cache`: see or clear the cache."""

import argparse

from lit_batching.store.cache import Cache


def main() -> None:
    parser = argparse.ArgumentParser(description="See or clear lit_batching's cache.")
    parser.add_argument("action", nargs="?", choices=["list", "verify", "clear"], default="list")
    parser.add_argument("--cache-dir", help="by default, the user's cache folder")
    arguments = parser.parse_args()
    cache = Cache(arguments.cache_dir)
    if arguments.action == "clear":
        cache.clear()
    if arguments.action == "verify":
        print(f"Damaged entries, which their next use rebuilds: {len(cache.verify())}")
    entries = cache.entries()
    for entry in entries:
        print(f"{entry.size / 1e6:10.1f} MB  {entry.key[:8]}  {', '.join(entry.sources)}")
    print(f"{sum(entry.size for entry in entries) / 1e6:10.1f} MB in {cache.folder}")


if __name__ == "__main__":
    main()
