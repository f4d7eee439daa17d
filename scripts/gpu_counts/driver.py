"""Runs a command on Mesa's Radeon driver, over a shim that executes nothing, and returns the compiler's output."""

import os
import re
import subprocess
from pathlib import Path

HOME = Path(__file__).resolve().parents[2] / ".tools/radeon"
PACKAGES = ["mesa-drm-shim", "mesa-vulkan-drivers", "libdrm2", "libdrm-amdgpu1"]
SUITE = "bookworm-backports"
GPU = "navi21"


def install() -> None:
    """Unpacks the driver from the system's own mirror. Debian 12's regular one has no shim."""
    if (HOME / "complete").exists():
        return
    for folder in ["lists/partial", "cache", "sources.d", "downloads"]:
        (HOME / folder).mkdir(parents=True, exist_ok=True)
    listing = subprocess.check_output(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Release: bookworm"], text=True
    )
    if not listing:
        raise SystemExit("make gpu-counts needs Debian 12, whose backports have the driver")
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (HOME / "sources.list").write_text(f"deb [signed-by={keyring}] {listing.split()[0]} {SUITE} main\n")
    apt = [
        "apt-get",
        "-qq",
        f"-oDir::Etc::SourceList={HOME}/sources.list",
        f"-oDir::Etc::SourceParts={HOME}/sources.d",
        f"-oDir::State::Lists={HOME}/lists",
        f"-oDir::Cache={HOME}/cache",
    ]
    subprocess.check_call([*apt, "update"])
    subprocess.check_call([*apt, "download", *PACKAGES, "--target-release", SUITE], cwd=HOME / "downloads")
    for package in (HOME / "downloads").glob("*.deb"):
        subprocess.check_call(["dpkg", "--extract", package, HOME / "root"])
    (HOME / "complete").touch()


def compile_named(command: list[str]) -> list[tuple[str, str]]:
    """The command prints its pipelines' names in order. Each comes back with its assembly and statistics."""
    install()
    libraries = HOME / "root/usr/lib/x86_64-linux-gnu"
    environment = os.environ | {
        "AMDGPU_GPU_ID": GPU,
        "LD_LIBRARY_PATH": str(libraries),
        "LD_PRELOAD": str(libraries / "libamdgpu_noop_drm_shim.so"),
        "RADV_DEBUG": "shaders,shaderstats,nocache",
        "RADV_PERFTEST": "cswave32",
        "VK_ICD_FILENAMES": str(HOME / "root/usr/share/vulkan/icd.d/radeon_icd.json"),
        "XDG_RUNTIME_DIR": str(HOME),
    }
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{result.stderr[-2000:]}")
    # A line of 20 stars ends each pipeline's statistics.
    dumps = re.split(r"(?m)^\*{20}$", result.stderr)[:-1]
    return list(zip(result.stdout.splitlines(), dumps, strict=True))
