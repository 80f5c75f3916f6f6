//! Tells what can be told of a plugin's bytes without compiling them. It never unpacks more than it is allowed.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use wasmparser::{Parser, Payload};

use crate::domain::model::Interfaces;

/// The versions of `offramp:policy` that this host speaks, oldest first.
const CONTRACTS: [&str; 3] = ["0.1.0", "0.2.0", "0.3.0"];
/// The bytes in a page of WebAssembly memory.
const PAGE: u64 = 64 << 10;

#[derive(Clone)]
pub struct Module {
    /// The component, unpacked.
    pub bytes: Vec<u8>,
    pub digest: String,
    pub abilities: Interfaces,
    /// The names of the interfaces that it imports, without their versions.
    pub imports: Vec<String>,
}

/// Such as `sha256:9f86…`.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

impl Module {
    /// Takes a component, plain or gzipped, of at most `max` bytes once unpacked.
    pub fn read(packed: &[u8], max: usize) -> Result<Self> {
        let bytes = unpack(packed, max)?;
        match bytes.as_slice() {
            [] => bail!("the module is empty; was it built?"),
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
            [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
                bail!("the module is a core wasm module, not a component; build it with `offramp build`")
            }
            [0, b'a', b's', b'm', ..] => bail!("the module is truncated or damaged: its header is incomplete"),
            text if text.starts_with(b"AGFzbQ") || text.starts_with(b"H4sI") => {
                bail!("the module is base64 text; put it under binaryData, encoded only once")
            }
            _ => {
                bail!("the module is not WebAssembly; give the .wasm file that `offramp build` makes, plain or gzipped")
            }
        }
        let (imports, exports) = names(&bytes).context("the module is truncated or damaged")?;
        for name in imports.iter().chain(&exports).filter(|name| name.starts_with("offramp:policy/")) {
            let version = name.split_once('@').map_or("none", |(_, version)| version);
            ensure!(
                spoken(version).is_some(),
                "the module is built for contract version {version}, and this host speaks {}; \
                 upgrade the host or rebuild the plugin",
                CONTRACTS.join(", ")
            );
        }
        let has = |interface| exports.iter().any(|name| name.starts_with(&format!("offramp:policy/{interface}@")));
        let abilities = Interfaces {
            settings: has("settings"),
            removal: has("removal"),
            preview: has("preview"),
            order: has("order"),
            cleanup: has("cleanup"),
            repair: has("repair"),
            joining: has("joining"),
            ignores_peers: false,
        };
        ensure!(
            abilities.decides_anything(),
            "the module exports none of offramp:policy's removal, order, cleanup and repair; is `export!` missing?"
        );
        let imports = imports.iter().map(|name| name.split('@').next().unwrap_or(name).to_string()).collect();
        Ok(Self { digest: digest(&bytes), bytes, abilities, imports })
    }

    /// The version of the contract whose interfaces it exports.
    pub(crate) fn contract(&self) -> &'static str {
        let (_, exports) = names(&self.bytes).unwrap_or_default();
        let mut versions = exports.iter().filter_map(|name| name.strip_prefix("offramp:policy/")?.split_once('@'));
        versions.find_map(|(_, version)| spoken(version)).unwrap_or(CONTRACTS[0])
    }

    /// The bytes that its largest memory starts with.
    pub(crate) fn largest_memory(&self) -> u64 {
        let payloads = Parser::new(0).parse_all(&self.bytes).map_while(Result::ok);
        let sections = payloads.filter_map(|payload| match payload {
            Payload::MemorySection(section) => Some(section),
            _ => None,
        });
        sections.flatten().flatten().map(|memory| memory.initial.saturating_mul(PAGE)).max().unwrap_or(0)
    }
}

/// A patch release only adds imports, so it is spoken as far as those that the module uses are there.
fn spoken(version: &str) -> Option<&'static str> {
    let minor = |version: &str| version.split('.').take(2).map(String::from).collect::<Vec<_>>();
    CONTRACTS.into_iter().find(|known| minor(known) == minor(version))
}

fn unpack(packed: &[u8], max: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let limit = (max as u64).saturating_add(1);
    if packed.starts_with(&[0x1f, 0x8b]) {
        let unpacked = flate2::read::MultiGzDecoder::new(packed).take(limit).read_to_end(&mut bytes);
        unpacked.context("the module's gzip is truncated or damaged")?;
    } else {
        packed.take(limit).read_to_end(&mut bytes)?;
    }
    ensure!(
        bytes.len() <= max,
        "the module is larger than {} MiB unpacked; the host's --max-module-mib raises that",
        max >> 20
    );
    Ok(bytes)
}

/// The outermost component's imports and exports.
fn names(bytes: &[u8]) -> Result<(Vec<String>, Vec<String>)> {
    let (mut imports, mut exports) = (Vec::new(), Vec::new());
    let (mut parser, mut rest) = (Parser::new(0), bytes);
    loop {
        let wasmparser::Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? else { bail!("it ends early") };
        rest = &rest[consumed..];
        match payload {
            Payload::ModuleSection { unchecked_range, .. } | Payload::ComponentSection { unchecked_range, .. } => {
                rest = rest.get(unchecked_range.len()..).context("it ends early")?;
            }
            Payload::ComponentImportSection(section) => {
                for import in section {
                    imports.push(import?.name.name.to_string());
                }
            }
            Payload::ComponentExportSection(section) => {
                for export in section {
                    exports.push(export?.name.name.to_string());
                }
            }
            Payload::End(_) => return Ok((imports, exports)),
            _ => {}
        }
    }
}
