//! What a provider's file says: which system it needs, and which words it has.
#![expect(clippy::disallowed_methods, reason = "it is for a worker, or for a start that has failed")]

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read as _, Seek as _, SeekFrom};
use std::path::Path;

use elf::endian::AnyEndian;
use elf::{ElfStream, abi};

/// Linux reads no more of a script's first line.
const HEAD_BYTES: u64 = 256;
const LONGEST_LOADER_PATH: u64 = 4096;

/// The platform that the file is a program for, as Terraform names platforms.
pub fn platform(path: &Path) -> Option<String> {
    match read_part(path, 0, HEAD_BYTES)?.as_slice() {
        [0x7f, b'E', b'L', b'F', ..] => elf_platform(path),
        [0xcf, 0xfa, 0xed, 0xfe, 0x07, ..] => Some("darwin_amd64".to_owned()),
        [0xcf, 0xfa, 0xed, 0xfe, 0x0c, ..] => Some("darwin_arm64".to_owned()),
        [0xca, 0xfe, 0xba, 0xbe, ..] => Some("darwin".to_owned()),
        [b'M', b'Z', ..] => Some("windows".to_owned()),
        _ => None,
    }
}

/// The program that must be there to run this one: a script's interpreter, or a binary's loader.
pub fn interpreter(path: &Path) -> Option<String> {
    let head = read_part(path, 0, HEAD_BYTES)?;
    let Some(line) = head.strip_prefix(b"#!") else { return elf_loader(path) };
    // To the kernel a carriage return is part of the name.
    let name = line.split(|byte| b" \t\n".contains(byte)).find(|word| !word.is_empty())?;
    Some(String::from_utf8_lossy(name).into_owned())
}

/// Those that the program's constants have, in either case. None, if it cannot be read.
pub fn words_among(path: &Path, words: HashSet<&str>) -> HashSet<String> {
    let words = Vec::from_iter(words);
    let mut is_there = vec![false; words.len()];
    let constants = open_elf(path).and_then(|mut program| program.section_header_by_name(".rodata").ok()?.copied());
    let (offset, length) = constants.map_or((0, u64::MAX), |section| (section.sh_offset, section.sh_size));
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset))?;
        text::search::for_words(file.take(length), &words, |index, _| is_there[index] = true)
    });
    words.iter().zip(is_there).filter(|(_, is_there)| *is_there).map(|(word, _)| (*word).to_owned()).collect()
}

fn elf_platform(path: &Path) -> Option<String> {
    let header = open_elf(path)?.ehdr;
    let system = if header.osabi == abi::ELFOSABI_FREEBSD { "freebsd" } else { "linux" };
    let processor = match header.e_machine {
        abi::EM_X86_64 => "amd64",
        abi::EM_AARCH64 => "arm64",
        abi::EM_386 => "386",
        abi::EM_ARM => "arm",
        abi::EM_S390 => "s390x",
        other => return elf::to_str::e_machine_to_human_str(other).map(String::from),
    };
    Some(format!("{system}_{processor}"))
}

fn elf_loader(path: &Path) -> Option<String> {
    let program = open_elf(path)?;
    let segment = program.segments().iter().find(|segment| segment.p_type == abi::PT_INTERP)?;
    let name = read_part(path, segment.p_offset, segment.p_filesz.min(LONGEST_LOADER_PATH))?;
    Some(String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned())
}

fn open_elf(path: &Path) -> Option<ElfStream<AnyEndian, File>> {
    ElfStream::open_stream(File::open(path).ok()?).ok()
}

fn read_part(path: &Path, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(offset)).ok()?;
    let mut part = Vec::new();
    file.take(length).read_to_end(&mut part).ok()?;
    Some(part)
}
