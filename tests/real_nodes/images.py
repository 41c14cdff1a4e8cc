"""Builds the project's image by `make image`, and a busybox, as archives that containerd can import.

No registry is asked. The base is a stand-in for the Dockerfile's: the host distribution's C library, busybox,
and conda-forge's Python in /usr/local, without bytecode as in the official image.
"""

import json
import os
import resource
import shutil
import ssl
import subprocess

from tests.real_nodes.programs import conda, debian
from tests.story import ROOT

BUSYBOX, BASE, OPERATOR = "localhost/busybox:1.37", "localhost/base:test", "localhost/draino-py:test"


def build_images(folder, contained):
    """Leaves `images/*.tar`, and `images/sizes.json` with the bytes of the base and of the whole."""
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

    print("Building the image", flush=True)
    choices = {
        "BUILDER": " ".join(builder),
        "BASE": BASE,
        "IMAGE": OPERATOR,
        "BUILD_FLAGS": _build_flags(work),
    }
    contained("make", "image", *map("=".join, choices.items()), cwd=ROOT, env=env, check=True)
    for file, name in (("busybox", BUSYBOX), ("draino", OPERATOR)):
        # Every node imports it. As a docker-archive, each would compress it first.
        buildah("push", "--quiet", "--disable-compression", name, f"oci-archive:{images}/{file}.tar:{name}")

    def size(name):
        manifest = json.loads(json.loads(buildah("inspect", "--type=image", name))["Manifest"])
        return sum(layer["size"] for layer in manifest["layers"])

    sizes = {"base": size(BASE), "whole": size(OPERATOR)}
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
