//! The pinned programs that tests run, fetched once into a cache outside the checkout.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cli {
    pub program: &'static str,
    pub version: &'static str,
}

pub const TERRAFORM: Cli = Cli { program: "terraform", version: "1.15.5" };
pub const TOFU: Cli = Cli { program: "tofu", version: "1.11.5" };

const PROVIDERS: [(&str, &str); 10] = [
    ("aws", "6.46.0"),
    ("external", "2.4.0"),
    ("http", "3.6.0"),
    ("legacy", "1.0.0"),
    ("local", "2.9.0"),
    ("modern", "1.0.0"),
    ("random", "3.9.0"),
    ("restapi", "3.0.0"),
    ("time", "0.14.0"),
    ("tls", "4.3.0"),
];
/// These are built from `tests/providers`.
const OUR_PROVIDERS: [&str; 2] = ["legacy", "modern"];
const CURRENT_JAEGER: &str = "v1.75.0";
const AXE: &str = "4.10.3";
const MOTO: &str = "5.1.22";

impl Cli {
    pub fn path(self) -> PathBuf {
        let package = if self.program == "tofu" { "opentofu" } else { self.program };
        conda(package, self.version).join("bin").join(self.program)
    }
}

/// Reads `NAME` or `NAME@VERSION`.
pub fn pinned(provider: &str) -> (&str, &str) {
    provider.split_once('@').unwrap_or_else(|| *PROVIDERS.iter().find(|(name, _)| *name == provider).unwrap())
}

pub fn provider(provider: &str) -> PathBuf {
    let (name, version) = pinned(provider);
    if OUR_PROVIDERS.contains(&name) {
        return our_providers(None).join(name);
    }
    let program = format!("terraform-provider-{name}");
    let prefix = conda(&program, version);
    // Packages have kept the program in several places over the years.
    find(&prefix, &program).unwrap_or_else(|| panic!("no {program} in {}", prefix.display()))
}

/// `toolchain` is such as `go1.27.3`. Without one, `go.mod` decides.
pub fn our_providers(toolchain: Option<&str>) -> PathBuf {
    let source = crate::repository().join("tests/providers");
    let mut hasher = DefaultHasher::new();
    BTreeMap::from_iter(crate::files_under(&source)).values().for_each(|content| content.hash(&mut hasher));
    toolchain.hash(&mut hasher);
    cached(&format!("our-providers-{:x}", hasher.finish()), |folder| {
        fs::create_dir(folder).unwrap();
        let mut go = Command::new(system("go"));
        go.args(["build", "-buildvcs=false", "-o"]).arg(folder).arg("./...");
        go.envs(toolchain.map(|toolchain| ("GOTOOLCHAIN", toolchain)));
        succeed(go.env("CGO_ENABLED", "0").current_dir(&source));
    })
}

fn find(folder: &Path, program: &str) -> Option<PathBuf> {
    let mut paths = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    paths.find_map(|path| match path.file_name()?.to_str()? {
        "conda-meta" | "info" => None,
        _ if path.is_dir() => find(&path, program),
        name => name.starts_with(program).then_some(path),
    })
}

pub fn terragrunt() -> PathBuf {
    conda("terragrunt", "1.0.6").join("bin/terragrunt")
}

pub fn jaeger() -> PathBuf {
    conda("jaeger-all-in-one", "1.31.0").join("bin/jaeger-all-in-one")
}

pub fn current_jaeger() -> PathBuf {
    let folder = cached(&format!("jaeger-{CURRENT_JAEGER}"), |folder| {
        const PACKAGE: &str = "github.com/jaegertracing/jaeger/cmd/jaeger";
        fs::create_dir(folder).unwrap();
        let go = |arguments: &[&str]| succeed(Command::new(system("go")).args(arguments).current_dir(folder));
        go(&["mod", "init", "jaeger-for-tests"]);
        go(&["get", "-tool", &format!("{PACKAGE}@{CURRENT_JAEGER}")]);
        go(&["build", "-o", "jaeger", PACKAGE]);
    });
    folder.join("jaeger")
}

pub fn moto() -> PathBuf {
    let folder = cached(&format!("moto-{MOTO}"), |folder| {
        succeed(Command::new(system("python3")).args(["-m", "venv"]).arg(folder));
        let packages = [&format!("moto[ssm]=={MOTO}"), "flask", "flask-cors"];
        succeed(Command::new(folder.join("bin/pip")).args(["install", "--quiet"]).args(packages));
    });
    folder.join("bin/moto_server")
}

/// The script of the accessibility checker.
pub fn axe() -> PathBuf {
    let folder = cached(&format!("axe-core-{AXE}"), |folder| {
        fs::create_dir(folder).unwrap();
        let mut npm = Command::new(system("npm"));
        succeed(npm.args(["install", "--ignore-scripts", "--prefix"]).arg(folder).arg(format!("axe-core@{AXE}")));
    });
    folder.join("node_modules/axe-core/axe.min.js")
}

/// A program that the machine must have.
pub fn system(program: &str) -> PathBuf {
    on_path(program).unwrap_or_else(|| panic!("{program} is not on PATH; .ci/run shows how to install it"))
}

fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(program)).find(|path| path.is_file())
}

pub fn cache() -> PathBuf {
    let general =
        std::env::var_os("XDG_CACHE_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cache"), PathBuf::from);
    std::env::var_os("TEST_PROGRAMS_DIR").map_or(general.join("tfshim-test-programs"), PathBuf::from)
}

fn conda(name: &str, version: &str) -> PathBuf {
    cached(&format!("{name}-{version}"), |prefix| {
        // The clients share a package cache, and do not all guard it.
        let _one_at_a_time = lock("conda");
        match ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) {
            Some(client) => succeed(
                Command::new(client)
                    .args(["create", "-q", "-y", "--no-deps", "--override-channels", "-c", "conda-forge", "-p"])
                    .arg(prefix)
                    .arg(format!("{name}=={version}")),
            ),
            None => succeed(
                Command::new(env!("CARGO"))
                    .args(["run", "--quiet", "--locked", "--package", "tfshim-fetch", "--", name, version])
                    .arg(prefix)
                    .current_dir(crate::repository()),
            ),
        }
    })
}

/// `make` runs until it has once succeeded, and finds no folder there.
fn cached(name: &str, make: impl FnOnce(&Path)) -> PathBuf {
    let folder = cache().join(name);
    let _held = lock(name);
    let done = folder.join(".complete");
    if !done.exists() {
        eprintln!("fetching {name} into {}", cache().display());
        let _ = fs::remove_dir_all(&folder);
        make(&folder);
        File::create(done).unwrap();
    }
    folder
}

fn lock(name: &str) -> File {
    fs::create_dir_all(cache()).unwrap();
    let file = File::create(cache().join(format!("{name}.lock"))).unwrap();
    file.lock().unwrap();
    file
}

pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
}
