//! Assembles container images as archives, with no Docker.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{output, run, search_path, step, which};

const AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The image's files, which the Dockerfile copies too: the host, and what it loads.
pub fn root(built: &Path) -> Result<PathBuf> {
    let root = built.join("image-root");
    std::fs::remove_dir_all(&root).ok();
    let libraries = output(Command::new("ldd").arg(built.join("offramp")))
        .context("cannot run ldd; the image is built on Linux")?;
    for file in libraries
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .chain(Some(AUTHORITIES).filter(|it| Path::new(it).exists()))
    {
        copy(Path::new(file), &root.join(&file[1..]))?;
    }
    copy(&built.join("offramp"), &root.join("offramp"))?;
    Ok(root)
}

pub fn host(built: &Path) -> Result<PathBuf> {
    step("Assembling the image");
    let config = r#"{"User": "65532:65532", "Entrypoint": ["/offramp"], "Cmd": ["run", "--cache-dir=/cache"]}"#;
    archive(&root(built)?, concat!("offramp:", env!("CARGO_PKG_VERSION")), config, &built.join("offramp-image.tar"))
}

/// For the tests' pods, and as their sandbox.
pub fn busybox(built: &Path) -> Result<PathBuf> {
    let (root, busybox) = (built.join("busybox-root"), which("busybox", &search_path()).context("busybox is missing")?);
    std::fs::remove_dir_all(&root).ok();
    copy(&busybox, &root.join("bin/busybox"))?;
    for applet in
        output(Command::new(busybox).arg("--list")).unwrap_or_default().lines().filter(|name| *name != "busybox")
    {
        std::os::unix::fs::symlink("busybox", root.join("bin").join(applet))?;
    }
    archive(
        &root,
        "busybox:test",
        r#"{"Env": ["PATH=/bin"], "Cmd": ["sleep", "9999999"]}"#,
        &built.join("busybox-image.tar"),
    )
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    to.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

/// In the layout of `docker save`, which containerd, skopeo and crane read too.
fn archive(root: &Path, tag: &str, config: &str, to: &Path) -> Result<PathBuf> {
    let parts = to.with_extension("parts");
    std::fs::create_dir_all(&parts)?;
    let tar = |from: &Path, to: &Path| {
        let same_everywhere =
            ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "--mode=go+rX"];
        run(Command::new("tar").args(same_everywhere).arg("-cf").arg(to).arg("-C").arg(from).arg("."))
    };
    tar(root, &parts.join("layer.tar"))?;
    let sum = output(Command::new("sha256sum").arg(parts.join("layer.tar"))).context("cannot run sha256sum")?;
    let layer = sum.split(' ').next().unwrap_or_default();
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let rootfs = format!(r#"{{"type": "layers", "diff_ids": ["sha256:{layer}"]}}"#);
    std::fs::write(
        parts.join("config.json"),
        format!(r#"{{"architecture": "{architecture}", "os": "linux", "config": {config}, "rootfs": {rootfs}}}"#),
    )?;
    std::fs::write(
        parts.join("manifest.json"),
        format!(r#"[{{"Config": "config.json", "RepoTags": ["{tag}"], "Layers": ["layer.tar"]}}]"#),
    )?;
    run(Command::new("tar").arg("-cf").arg(to).arg("-C").arg(&parts).args([
        "manifest.json",
        "config.json",
        "layer.tar",
    ]))?;
    std::fs::remove_dir_all(parts)?;
    Ok(to.into())
}
