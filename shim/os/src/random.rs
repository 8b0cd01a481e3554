//! Randomness from the operating system.

use std::io;

/// Hexadecimal digits for names and trace ids. Not for keys: on a system with no randomness they are zeroes.
pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    let _ = getrandom::fill(&mut random);
    hex::encode(random)
}

/// Hexadecimal digits that nobody can guess.
pub fn secret() -> io::Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random)?;
    Ok(hex::encode(random))
}
