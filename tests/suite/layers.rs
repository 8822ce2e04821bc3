//! The shape of `src`, which docs/architecture.md describes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::support::in_repository;

/// A top-level module may import only those before it, so there is no circle.
const LAYERS: &[&str] = &[
    "document",
    "refusal",
    "ignition",
    "resource",
    "butane",
    "render",
    "manifest",
    "fleet",
    "fs",
    "telemetry",
    "pki",
    "k8s",
    "runtime",
    "auth",
    "source",
    "api",
    "pointer",
    "bmc",
    "machines",
    "netboot",
    "inspect",
    "operator",
    "server",
    "cli",
    "fuzzing",
];

const WITHOUT_IO: &[&str] =
    &["document", "refusal", "ignition", "resource", "butane", "render", "manifest", "fleet", "pointer/edit"];

/// These files only parse, although their neighbours do I/O.
const PARSERS: &[&str] = &["auth::token", "pki::certificate"];

/// A source file, without its comments and its unit tests.
struct SourceFile {
    /// This is the path under `src`, without `.rs`.
    name: String,
    code: String,
}

impl SourceFile {
    fn all() -> Vec<Self> {
        let root = PathBuf::from(in_repository("src"));
        let read = |path: PathBuf| {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            Self {
                name: path.strip_prefix(&root).unwrap().with_extension("").to_str().unwrap().into(),
                code: code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
            }
        };
        let is_product = |file: &Self| !matches!(&*file.name, "lib" | "main") && !file.name.ends_with("/tests");
        rust_files(&root).into_iter().map(read).filter(is_product).collect()
    }

    fn module(&self) -> &str {
        self.name.split('/').next().unwrap()
    }

    fn is_in(&self, folder: &str) -> bool {
        Path::new(&self.name).starts_with(folder)
    }

    /// Returns the paths that it names from the crate's root, such as `fs::shown`.
    fn imports(&self) -> Vec<String> {
        let depth = self.name.trim_end_matches("/mod").split('/').count();
        let from_root = Regex::new(&format!(r"(?:\bcrate::|(?:super::){{{depth}}})(\{{[^;]*|[\w:]+)")).unwrap();
        let nested_list = Regex::new(r"::\{[^{}]*\}").unwrap();
        let mut paths = Vec::new();
        for found in from_root.captures_iter(&self.code) {
            let list = nested_list.replace_all(&found[1], "");
            paths.extend(list.split(['{', '}', ',']).map(str::trim).filter(|path| !path.is_empty()).map(String::from));
        }
        paths
    }
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// What is no module is one of the library's public names.
fn layer(path: &str) -> usize {
    let module = path.split("::").next().unwrap();
    LAYERS.iter().position(|name| *name == module).unwrap_or_else(|| layer("api"))
}

#[test]
fn every_module_has_a_layer() {
    let files = SourceFile::all();
    let modules: BTreeSet<_> = files.iter().map(SourceFile::module).collect();
    assert_eq!(modules, LAYERS.iter().copied().collect());
}

#[test]
fn a_module_imports_only_the_layers_beneath_it() {
    let mut faults = Vec::new();
    for file in SourceFile::all() {
        let upward = file.imports().into_iter().filter(|path| layer(path) > layer(file.module()));
        faults.extend(upward.map(|path| format!("src/{}.rs imports {path}", file.name)));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_folders_without_io_stay_so() {
    let io = r"\b(fs::\w+|process::\w+|env::\w+|(Tcp|Udp|Unix)(Stream|Listener|Socket)|ToSocketAddrs|std(in|out|err)\(|e?print(ln)?!|(tokio|rustix|reqwest|rusqlite|kube|hyper|axum|tempfile)::)";
    let io = Regex::new(io).unwrap();
    let mut faults = Vec::new();
    for file in SourceFile::all().iter().filter(|file| WITHOUT_IO.iter().any(|folder| file.is_in(folder))) {
        let is_pure = |path: &String| {
            let mut pure = WITHOUT_IO.iter().chain(PARSERS).map(|name| name.replace('/', "::"));
            pure.any(|name| *path == name || path.starts_with(&format!("{name}::")))
        };
        let impure = file.imports().into_iter().filter(|path| !is_pure(path));
        let uses = impure.chain(io.find_iter(&file.code).map(|found| found.as_str().into()));
        faults.extend(uses.map(|name| format!("src/{}.rs uses {name}", file.name)));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_form_of_import_is_seen() {
    let code =
        "use crate::{Manifests, fs::{self, shown}};\nuse super::Own;\nuse super::super::cli::run;\ncrate::k8s::get()";
    let file = SourceFile { name: "fleet/build".into(), code: code.into() };
    assert_eq!(file.imports(), ["Manifests", "fs", "cli::run", "k8s::get"]);
}
