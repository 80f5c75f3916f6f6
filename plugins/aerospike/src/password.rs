//! What a client sends in place of a password: its bcrypt hash, with a salt that all clients share.

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use offramp_sdk::{Context, Result};

const COST: u32 = 10;
const SALT: &str = "7EqJtq98hPqEX7fNZaFWoO";
const BASE64: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::BCRYPT, NO_PAD);

pub fn credential(password: &str) -> Result<String> {
    let salt = BASE64.decode(SALT).ok().and_then(|salt| salt.try_into().ok()).context("the salt is malformed")?;
    // By its definition bcrypt takes a C string of at most 72 bytes, and drops its last output byte.
    let key: Vec<u8> = password.bytes().chain([0]).take(72).collect();
    Ok(format!("$2a${COST}${SALT}{}", BASE64.encode(&bcrypt::bcrypt(COST, salt, &key)[..23])))
}
