"""`make release`: pushes the image and the chart, and writes the files that go with them."""

import argparse
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from draino_py.sandbox.binaries import fetch
from draino_py.sandbox.errors import SandboxError

ROOT = Path(__file__).parents[1]
VERSION: str = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
HOST = r"(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+|[a-z0-9-]+(?=:))(:[0-9]+)?"
TOOLS = {"crane": ("crane", "0"), "helm": ("kubernetes-helm", "3"), "syft": ("syft", "1")}


def run(*command: str | Path) -> None:
    subprocess.run(command, cwd=ROOT, check=True, env=os.environ | {"SYFT_CHECK_FOR_APP_UPDATE": "false"})


def tool(name: str) -> Path:
    return fetch(*TOOLS[name], name)[name]


def replaced(text: str, old: str, new: str) -> str:
    assert text.count(old) == 1, f"the manifests no longer have exactly one {old!r}"
    return text.replace(old, new)


def push_image(repository: str, platforms: list[str], builder: str, build_flags: str) -> str:
    """Returns the digest. Each platform is pushed alone, as only that works alike with every builder."""
    tag = f"{repository}:{VERSION}"
    parts = {each: f"{tag}-{each.removeprefix('linux/')}" for each in platforms}
    for platform, part in parts.items():
        flags = f"BUILD_FLAGS={build_flags} --platform={platform}"
        run("make", "image", f"IMAGE={part}", f"BUILDER={builder}", flags)
        run(*shlex.split(builder), "push", part)
    append: list[str | Path] = [tool("crane"), "index", "append", f"--tag={tag}"]
    pushed = subprocess.check_output([*append, *(f"--manifest={each}" for each in parts.values())], text=True)
    return pushed.strip().rpartition("@")[2]


def push_chart(registry: str, repository: str, digest: str, files: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        chart = shutil.copytree(ROOT / "manifests/helm/draino", Path(folder) / "draino")
        values = chart / "values.yaml"
        text = replaced(values.read_text(), "repository: draino-py\n", f"repository: {repository}\n")
        values.write_text(replaced(text, 'digest: ""', f'digest: "{digest}"'))
        run(tool("helm"), "package", chart, f"--destination={files}")
    [package] = files.glob("*.tgz")
    is_loopback = re.match(r"(localhost|127\.0\.0\.1)[:/]", f"{registry}/")
    run(tool("helm"), "push", package, f"oci://{registry}", *(["--plain-http"] if is_loopback else []))


def plain_install(image: str) -> str:
    """What `kubectl apply -f manifests/` reads."""
    text = "---\n".join(each.read_text() for each in sorted((ROOT / "manifests").glob("*.yaml")))
    return replaced(text, f"image: draino-py:{VERSION}\n", f"image: {image}\n")


def release(registry: str, platforms: list[str], builder: str, build_flags: str, files: Path) -> None:
    for name in TOOLS:  # Before anything is pushed.
        tool(name)
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={files}")
    shutil.copy(ROOT / "requirements/runtime.txt", files / "requirements.txt")

    repository = f"{registry}/draino-py"
    digest = push_image(repository, platforms, builder, build_flags)
    image = f"{repository}@{digest}"
    (files / "image.txt").write_text(f"{image}\n")
    (files / "install.yaml").write_text(plain_install(image))
    for platform in platforms:
        output = f"--output=spdx-json={files}/sbom-{platform.removeprefix('linux/')}.spdx.json"
        run(tool("syft"), "scan", f"registry:{image}", f"--platform={platform}", output)
    push_chart(registry, repository, digest, files)

    sums = [f"{hashlib.sha256(e.read_bytes()).hexdigest()}  {e.name}\n" for e in sorted(files.iterdir())]
    (files / "SHA256SUMS").write_text("".join(sums))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("registry", "platforms", "builder", "build-flags", "output", "tag"):
        parser.add_argument(f"--{name}", default="")
    args = parser.parse_args()
    registry, platforms, output = args.registry.rstrip("/"), args.platforms.split(","), Path(args.output)
    if not re.fullmatch(rf"{HOST}(/[a-z0-9]+([._-]+[a-z0-9]+)*)*", registry):
        sys.exit(
            f"REGISTRY is {args.registry!r}; give a host and a path in lower case, with no scheme or tag: "
            "make release REGISTRY=registry.example.com/platform"
        )
    if not all(re.fullmatch(r"linux/[a-z0-9]+", each) for each in platforms):
        sys.exit(f"PLATFORMS is {args.platforms!r}; write linux/amd64, or linux/amd64,linux/arm64")
    if args.tag not in ("", f"v{VERSION}"):
        sys.exit(f"TAG is {args.tag!r}, and pyproject.toml has the version {VERSION}; tag it v{VERSION}")
    if output.exists():
        sys.exit(f"{output} exists, and its files would be mixed with the new ones; move it, or set OUTPUT")
    if not args.builder:
        sys.exit("Found no working docker, podman or buildah; install one, or start Docker")
    # The folder appears only when all is there, so a release that failed can be run again.
    with tempfile.TemporaryDirectory() as folder:
        (files := Path(folder) / "files").mkdir()
        release(registry, platforms, args.builder, args.build_flags, files)
        shutil.move(files, output)
    print(f"The chart is oci://{registry}/draino, and the other files are in {output}")


if __name__ == "__main__":
    try:
        main()
    except SandboxError as error:
        sys.exit(f"make release: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(f"make release: `{shlex.join(map(str, error.cmd))}` has failed, for the reason above")
