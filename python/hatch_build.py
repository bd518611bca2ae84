"""Builds the C library, the extension and the lowp command for a wheel."""

import os
import platform
import re
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):  # type: ignore[misc,type-arg,unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        root, scratch = Path(self.root), Path(self.scratch.name)
        package = root / "python/lowp"
        out = package if version == "editable" else scratch
        library, extension, command = out / "liblowp.so", out / "_native.abi3.so", scratch / "lowp"

        subprocess.run(["sh", root / "c/build.sh", library], check=True)
        compiler = [*shlex.split(os.environ.get("CC", "cc")), *shlex.split(os.environ.get("CFLAGS", ""))]
        headers = ["-I", str(root / "c"), "-isystem", sysconfig.get_path("include")]
        flags = ["-O2", "-s", "-Wall", "-Wextra", "-shared", "-fPIC", *headers]
        subprocess.run([*compiler, *flags, package / "_native.c", "-o", extension], check=True)
        link = f"-ldflags=-s -w -X main.packagedVersion=v{self.metadata.version}"
        go = [os.environ.get("GO", "go"), "build", "-trimpath", "-buildvcs=false", link]
        environment = os.environ | {"CGO_ENABLED": "1", "GOWORK": "off"}
        subprocess.run([*go, "-o", command, "./cmd/lowp"], check=True, cwd=root, env=environment)

        if version != "editable":
            build_data["force_include"] |= {str(path): f"lowp/{path.name}" for path in (library, extension)}
        build_data["shared_scripts"][str(command)] = "lowp"
        build_data["pure_python"] = False
        build_data["tag"] = f"cp311-abi3-{platform_tag([library, extension, command])}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()


def platform_tag(programs: list[Path]) -> str:
    """Names the newest version of glibc that the programs need. They link to no other library."""
    needed = [int(minor) for path in programs for minor in re.findall(rb"\0GLIBC_2\.(\d+)", path.read_bytes())]
    return f"manylinux_2_{max(17, *needed)}_{platform.machine()}" if needed else f"linux_{platform.machine()}"
