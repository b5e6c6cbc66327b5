//! Compiles the pipeline for XDP and natively, and generates Rust's view of its structs.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCES: &str = "../../bpf";
const DPDK_SHIM: &str = "../../dpdk/shim.h";
const FLAGS: [&str; 5] = ["-std=gnu11", "-Wall", "-Wextra", "-Wshadow", "-Wno-unused-parameter"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCES}");
    println!("cargo::rerun-if-env-changed=CLANG");
    let sources = Path::new(SOURCES).canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let clang = env::var("CLANG").unwrap_or_else(|_| {
        if Command::new("clang-19").arg("--version").output().is_ok() { "clang-19" } else { "clang" }.to_owned()
    });

    for name in ["xdp", "guard", "bench"] {
        compile_for_bpf(&clang, &sources, name, &out)?;
    }

    let mut native = cc::Build::new();
    for flag in FLAGS {
        native.flag(flag);
    }
    // For sanitizers. `CFLAGS` would also reach the C of every dependency.
    println!("cargo::rerun-if-env-changed=PIPELINE_CFLAGS");
    native.flags(env::var("PIPELINE_CFLAGS").unwrap_or_default().split_whitespace());
    native.files(["native.c", "burst.c", "guard_native.c"].map(|name| sources.join(name)));
    native.compiler(&clang).opt_level(2).include(&sources).try_compile("pipeline")?;

    bindgen::builder()
        .header(sources.join("native.h").to_string_lossy())
        .header(sources.join("piskes/native.h").to_string_lossy())
        .allowlist_file(".*/(native|tables|job|verdict|reasons)\\.h")
        .prepend_enum_name(false)
        .derive_debug(false)
        .generate()?
        .write_to_file(out.join("pipeline.rs"))?;

    println!("cargo::rerun-if-changed={DPDK_SHIM}");
    let shim = bindgen::builder().header(DPDK_SHIM).allowlist_file(".*/shim\\.h").prepend_enum_name(false);
    shim.derive_default(true).generate()?.write_to_file(out.join("dpdk.rs"))?;
    Ok(())
}

fn compile_for_bpf(clang: &str, sources: &Path, name: &str, out: &Path) -> Result<(), Box<dyn Error>> {
    let status = Command::new(clang)
        .current_dir(sources)
        .args(FLAGS)
        .args(["-target", "bpf", "-mcpu=v3", "-O2", "-g", "-fdebug-compilation-dir=.", "-I."])
        // With -target bpf, clang no longer looks where Debian keeps <asm/types.h>.
        .args(["-idirafter", &format!("/usr/include/{}-linux-gnu", env::consts::ARCH)])
        .args(["-c", &format!("{name}.c"), "-o"])
        .arg(out.join(format!("{name}.o")))
        .status()
        .map_err(|error| format!("cannot run {clang}: {error}; install clang and libbpf-dev, or set CLANG"))?;
    if status.success() { Ok(()) } else { Err(format!("{clang} could not compile {name}.c").into()) }
}
