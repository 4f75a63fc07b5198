//! FITS: finds the images among the header-data units.

use std::collections::HashSet;

use fitsio_pure::hdu::{Hdu, HduInfo};
use fitsio_pure::header::{Card, parse_card};
use fitsio_pure::value::Value;
use fitsio_pure::{BLOCK_SIZE, CARD_SIZE};

use super::axes::Order;
use super::choose::Candidates;
use super::input::Input;
use super::pixels::{Encoding, Kind};
use super::{Opened, fits_tiles, raw};
use crate::Cause;
use crate::limits::check_frame;

/// 360,000 cards: a longer header has lost its END.
const MAX_HEADER_BLOCKS: usize = 10_000;

pub(super) fn open(mut input: Input, array: Option<&str>) -> Opened {
    let mut candidates = Candidates::new();
    let mut names = HashSet::new();
    let mut start = 0;
    for number in 0.. {
        let Some(hdu) = read_header(&mut input, start)? else {
            break;
        };
        let image = match &hdu.info {
            HduInfo::Primary { naxes, .. } | HduInfo::Image { naxes, .. } => naxes.as_slice(),
            HduInfo::CompressedImage { znaxes, .. } => znaxes,
            _ => &[],
        };
        if let [columns @ (1..), rows @ (1..), ..] = *image {
            check_frame((rows, columns))?;
        }
        input.require(hdu.data_start as u64, hdu.data_len as u64)?;
        start = hdu.data_start + hdu.data_len.next_multiple_of(BLOCK_SIZE);
        let mut name = match value(&hdu.cards, "EXTNAME") {
            Some(Value::String(name)) if !name.trim().is_empty() => name.trim().to_owned(),
            _ if number == 0 => "PRIMARY".to_owned(),
            _ => number.to_string(),
        };
        if !names.insert(name.clone()) {
            name = number.to_string();
        }
        let shape = image.iter().rev().copied().collect();
        // An image can always be chosen by its number.
        if let Some(wanted) = array.filter(|wanted| wanted.parse() == Ok(number)) {
            name = wanted.to_owned();
        }
        candidates.offer(name, shape, Order::Fits, hdu);
    }
    let (axes, hdu) = candidates.choose(array)?;
    match hdu.info {
        HduInfo::Primary { bitpix, .. } | HduInfo::Image { bitpix, .. } => {
            raw::open(input, hdu.data_start as u64, axes, encoding(&hdu.cards, bitpix)?)
        }
        _ => fits_tiles::open(input, hdu, axes),
    }
}

/// The unit whose header is at `start`, or `None` where something else follows the last one.
pub(super) fn read_header(input: &mut Input, start: usize) -> Result<Option<Hdu>, Cause> {
    let mut block = [0; BLOCK_SIZE];
    if start > 0 {
        if input.available(start as u64 + 8)? < start as u64 + 8 {
            return Ok(None);
        }
        input.read_at(start as u64, &mut block[..8])?;
        if !block.starts_with(b"XTENSION") {
            return Ok(None);
        }
    }
    let mut cards = Vec::new();
    for block_start in (start..).step_by(BLOCK_SIZE).take(MAX_HEADER_BLOCKS) {
        input.read_at(block_start as u64, &mut block)?;
        for text in block.as_chunks::<CARD_SIZE>().0 {
            let Some(card) = lenient_card(*text) else {
                continue;
            };
            if card.is_end() {
                return unit(cards, start, block_start + BLOCK_SIZE);
            }
            cards.extend(card.value.is_some().then_some(card));
        }
    }
    Err(Cause::damaged("the FITS header has no END card"))
}

/// Reads a card as its writer meant it: any bytes in its text, lower case, a misplaced `=`.
fn lenient_card(mut text: [u8; CARD_SIZE]) -> Option<Card> {
    for byte in text.iter_mut().filter(|byte| !byte.is_ascii_graphic()) {
        *byte = b' ';
    }
    if let Some(equals) = text[..8].iter().position(|&byte| byte == b'=') {
        text.copy_within(equals..CARD_SIZE - 8 + equals, 8);
        text[equals..8].fill(b' ');
    }
    text[..8].make_ascii_uppercase();
    let mut card = parse_card(&text).ok()?;
    if card.value.is_none() && ["BZERO", "BSCALE"].contains(&card.keyword_str()) {
        // Kept as text, so that a scaling which cannot be read is refused and not ignored.
        let field = String::from_utf8_lossy(&text[8..]);
        let field = field.split('/').next().unwrap_or_default();
        card.value = Some(Value::String(field.trim_matches([' ', '=']).to_owned()));
    }
    Some(card)
}

fn unit(cards: Vec<Card>, start: usize, data_start: usize) -> Result<Option<Hdu>, Cause> {
    for keyword in ["NAXIS", "ZNAXIS", "TFIELDS"] {
        if matches!(value(&cards, keyword), Some(Value::Integer(..0 | 1000..))) {
            return Err(Cause::damaged(format!("{keyword} is not between 0 and 999")));
        }
    }
    match Hdu::from_cards(cards, start, data_start) {
        Ok(hdu) => Ok(Some(hdu)),
        Err(fitsio_pure::Error::UnsupportedExtension(_)) => Ok(None),
        Err(error) => Err(Cause::damaged(error)),
    }
}

pub(super) fn value<'a>(cards: &'a [Card], keyword: &str) -> Option<&'a Value> {
    cards.iter().find(|card| card.keyword_str() == keyword)?.value.as_ref()
}

/// A numeric card, which some cameras write in quotes or with a decimal comma.
fn number(cards: &[Card], keyword: &str) -> Result<Option<f64>, Cause> {
    let parsed = match value(cards, keyword) {
        None | Some(Value::Undefined) => return Ok(None),
        Some(Value::Integer(number)) => Some(*number as f64),
        Some(Value::Float(number)) => Some(*number),
        Some(Value::String(text)) => text.trim().replace(',', ".").parse().ok(),
        Some(_) => None,
    };
    parsed.map(Some).ok_or_else(|| Cause::damaged(format!("{keyword} is not a number")))
}

pub(super) fn encoding(cards: &[Card], bitpix: i64) -> Result<Encoding, Cause> {
    let kind = match bitpix {
        8 => Kind::Unsigned,
        16 | 32 | 64 => Kind::Signed,
        -32 | -64 => Kind::Float,
        _ => return Err(Cause::damaged(format!("BITPIX is {bitpix}"))),
    };
    let mut encoding = Encoding::new(kind, bitpix.unsigned_abs() as usize / 8, true)?;
    // Some cameras write BSCALE = 0 to mean that there is no scaling.
    encoding.scale = number(cards, "BSCALE")?.filter(|&scale| scale != 0.0).unwrap_or(1.0);
    encoding.zero = number(cards, "BZERO")?.unwrap_or(0.0);
    if let Some(Value::Integer(blank)) = value(cards, "BLANK").or(value(cards, "ZBLANK")) {
        encoding.blank = Some(*blank);
    }
    Ok(encoding)
}
