"""Runs `make release` against a registry of our own, and builds a busybox that containerd can import.

No other registry is asked. The base is a stand-in for the Dockerfile's: the host's C library, busybox,
and conda-forge's Python in /usr/local, without bytecode as in the official image.
"""

import json
import os
import platform
import resource
import shutil
import ssl
import subprocess

from draino_py.sandbox.binaries import cache_directory
from tests.real_nodes import registry
from tests.real_nodes.programs import conda, debian
from tests.story import ROOT

# Our busybox has the name that the shipped Jobs ask for.
BUSYBOX, BASE = "docker.io/library/busybox:1.37", "localhost/base:test"
PLATFORM = {"x86_64": "linux/amd64", "aarch64": "linux/arm64"}[platform.machine()]


def build_images(folder, contained):
    """Leaves `release/`, `registry/`, `images/busybox.tar`, and `images/sizes.json`."""
    work, images = folder / "build", folder / "images"
    work.mkdir()
    images.mkdir()
    builder, env = _builder(work)

    def buildah(*args):
        done = contained(*builder, *args, env=env, check=True, stdout=subprocess.PIPE, text=True)
        return done.stdout.strip()

    def commit(name, command, *trees):
        container = buildah("from", "scratch")
        for tree, target in trees:
            buildah("add", "--quiet", container, tree, target)
        buildah("config", "--env=PATH=/usr/local/bin:/bin", f"--cmd={command}", container)
        buildah("commit", "--quiet", "--rm", container, name)

    shell = _busybox(work / "busybox")
    commit(BUSYBOX, "sleep 1000000", (shell, "/"))
    python = work / "python"
    unwanted = shutil.ignore_patterns("__pycache__", "*.a", "include", "conda-meta")
    shutil.copytree(conda("python", "3.11"), python, symlinks=True, ignore=unwanted)
    libraries = debian("libc6", "libgcc-s1", "libstdc++6")
    commit(BASE, "python", (shell, "/"), (libraries, "/"), (python, "/usr/local"))

    # Every node imports it. As a docker-archive, each would compress it first.
    archive = f"oci-archive:{images}/busybox.tar:{BUSYBOX}"
    buildah("push", "--quiet", "--disable-compression", BUSYBOX, archive)

    print("Making a release", flush=True)
    with registry.started(folder) as address:
        (work / ".config/containers/registries.conf").write_text(
            f'[[registry]]\nlocation = "{address}"\ninsecure = true\n'
        )
        choices = {
            "REGISTRY": f"{address}/platform",
            "PLATFORMS": PLATFORM,
            "OUTPUT": str(folder / "release"),
            "BUILDER": " ".join(builder),
            "BASE": BASE,
            "BUILD_FLAGS": _build_flags(work),
        }
        contained("make", "release", *map("=".join, choices.items()), cwd=ROOT, env=env, check=True)

    def size(name):
        manifest = json.loads(json.loads(buildah("inspect", "--type=image", name))["Manifest"])
        return sum(layer["size"] for layer in manifest["layers"])

    sizes = {
        "base": size(BASE),
        "whole": size(buildah("images", "--quiet", "--filter=reference=*/draino-py")),
    }
    print(f"Our layers add {(sizes['whole'] - sizes['base']) / 1e6:.0f} MB to the base", flush=True)
    (images / "sizes.json").write_text(json.dumps(sizes))
    shutil.rmtree(work)


def _builder(work):
    """buildah's command and environment, with all of its state in `work`."""
    helpers = debian("netavark") / "usr/lib/podman"
    (work / "containers.conf").write_text(f"[engine]\nhelper_binaries_dir = [{json.dumps(str(helpers))}]\n")
    policy = work / ".config/containers/policy.json"
    policy.parent.mkdir(parents=True)
    policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))  # All images are ours.
    env = os.environ | {"HOME": str(work), "TMPDIR": str(work), "CONTAINERS_CONF": f"{work}/containers.conf"}
    env["DRAINO_SANDBOX_CACHE"] = str(cache_directory())
    # It also writes under /var/lib and /run, whatever it is told.
    script = work / "buildah"
    script.write_text(
        "#!/bin/sh -e\nmount -t tmpfs tmpfs /var/lib\nmount -t tmpfs tmpfs /run\n"
        f'exec "{conda("buildah", "1.43")}/bin/buildah" --root="{work}/store" --storage-driver=overlay "$@"\n'
    )
    script.chmod(0o755)
    return [str(script)], env


def _build_flags(work):
    """pip in the build trusts what the host trusts, for a network that inspects TLS."""
    shutil.copy(ssl.get_default_verify_paths().cafile, work / "trusted.pem")
    (work / "pip.conf").write_text("[global]\ncert = /etc/trusted.pem\n")
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    mounts = " ".join(f"--volume={work}/{name}:/etc/{name}:ro" for name in ("trusted.pem", "pip.conf"))
    limits = f"--ulimit=nofile={files}:{files} --ulimit=nproc=4096:4096"
    return f"--quiet --pull=never --isolation=chroot {limits} {mounts}"


def _busybox(tree):
    [program] = debian("busybox-static").glob("**/bin/busybox")
    for name in ("bin", "etc", "tmp", "www"):
        (tree / name).mkdir(parents=True)
    shutil.copy(program, tree / "bin")
    for applet in set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}:
        (tree / "bin" / applet).symlink_to("busybox")
    (tree / "www/index.html").write_text("ok\n")
    return tree
