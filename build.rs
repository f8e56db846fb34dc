//! Generates the C header, and sets how the shared library is linked.

use std::path::{Path, PathBuf};
use std::{env, fs, os::unix::fs::symlink};

#[path = "src/ffi/header.rs"]
mod header;
#[cfg(feature = "read-back")]
#[path = "tests/read_back/generate.rs"]
mod read_back;

/// Raised only by a change that breaks programs linked against an earlier release.
const ABI_VERSION: u32 = 0;

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    generate_header(&out);
    #[cfg(feature = "read-back")]
    read_back::generate(&out);
    set_soname(&out);
    order_hot_code(&out);
    // Thread-exit and fork handlers point into the library, so dlclose must leave it mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}

fn set_soname(out: &Path) {
    let soname = format!("libtensormem.so.{ABI_VERSION}");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // A program linked in target/release asks the loader for the SONAME, which Cargo does not make.
    if let Some(profile) = out.ancestors().nth(3) {
        _ = symlink("libtensormem.so", profile.join(soname));
    }
}

fn order_hot_code(out: &Path) {
    const SCRIPT: &str = "cmake/hot-code.ld";
    println!("cargo::rerun-if-changed={SCRIPT}");
    // GNU ld and lld read it. A linker that the user has chosen, such as gold or mold, may not.
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    if env::var_os("RUSTC_LINKER").is_none() && !flags.contains("link") {
        // Cargo may reuse this path for another checkout, when this one is gone, as pip's is.
        let copy = out.join("hot-code.ld");
        fs::copy(SCRIPT, &copy).expect("OUT_DIR is writable");
        println!("cargo::rustc-cdylib-link-arg=-T{}", copy.display());
    }
}

fn generate_header(out: &Path) {
    println!("cargo::rerun-if-changed=src/ffi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    let config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    match cbindgen::Builder::new().with_config(config).with_src("src/ffi/mod.rs").generate() {
        Ok(bindings) => {
            let mut generated = Vec::new();
            bindings.write(&mut generated);
            let arranged = header::arrange(&String::from_utf8_lossy(&generated));
            fs::write(out.join("tensormem.h"), arranged).expect("OUT_DIR is writable");
        }
        // rustc is about to explain a syntax error far better.
        Err(cbindgen::Error::ParseSyntaxError { .. }) => {}
        Err(error) => panic!("cannot generate tensormem.h: {error}"),
    }
}
