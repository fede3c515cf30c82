//! Where the archive's text lies: numbered as it arrives, packed into pages, and grouped into blocks.
//!
//! Whatever a block's index does not cover is simply scanned. So the newest text needs no upkeep,
//! and removing a text is only a matter of rewriting its page and dropping its block's index.

use super::fold::fold;
use super::postings::Index;
use crate::api::error::Result;
use crate::features::history::HOSTS;
use crate::features::history::rows::{self, damaged};
use crate::kernel::store::Store;
use crate::wit::history::SourceHost;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

const KEY: &str = "history/shelf";
const PAGE_TEXTS: u32 = 8;
const BLOCK_BYTES: usize = 2 << 20;
const BLOCK_TEXTS: u32 = 4096;
/// The last block is indexed anew each time that it has grown by this much.
const SCANNED_BYTES: usize = 128 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shelf {
    /// Counts removals, so that a search made in slices can tell when to begin again.
    pub epoch: u64,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Block {
    /// The serial in its first slot.
    pub first: u32,
    /// Slots used, the emptied ones included.
    pub count: u32,
    bytes: usize,
    /// Every text's span lies within these.
    pub from: i64,
    pub to: i64,
    pub index: Option<Index>,
    /// How many of `bytes` came after the index.
    bytes_to_scan: usize,
}

/// What a search filters and orders by.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Label {
    pub from: i64,
    pub to: i64,
    pub session: u32,
    pub host: SourceHost,
}

/// A text in its page.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub serial: u32,
    pub label: Label,
    /// Of its node.
    pub id: &'a str,
    pub body: &'a [u8],
}

struct Page {
    key: String,
    bytes: Rc<Vec<u8>>,
}

impl Label {
    pub const BYTES: usize = 21;

    pub fn to_bytes(self) -> Vec<u8> {
        [&self.from.to_le_bytes()[..], &self.to.to_le_bytes(), &self.session.to_le_bytes(), &[self.host as u8]].concat()
    }

    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        Some(Self {
            from: i64::from_le_bytes(*bytes.first_chunk()?),
            to: i64::from_le_bytes(*bytes[8..].first_chunk()?),
            session: u32::from_le_bytes(*bytes[16..].first_chunk()?),
            host: *HOSTS.get(usize::from(bytes[20]))?,
        })
    }
}

impl<'a> Stored<'a> {
    pub fn text(&self) -> Result<&'a str> {
        simdutf8::basic::from_utf8(self.body).map_err(|_| damaged(self.id))
    }

    fn write(&self, page: &mut Vec<u8>) {
        rows::append(page, &(self.serial, self.label, self.id, self.body.len()));
        page.extend_from_slice(self.body);
    }
}

impl Page {
    fn texts(&self) -> Result<Vec<Stored<'_>>> {
        let (mut rest, mut texts) = (&self.bytes[..], vec![]);
        while !rest.is_empty() {
            let (serial, label, id, length): (_, _, _, usize) = rows::take(&self.key, &mut rest)?;
            texts.push(Stored { serial, label, id, body: rest.split_off(..length).ok_or_else(|| damaged(&self.key))? });
        }
        Ok(texts)
    }
}

fn page_key(serial: u32) -> String {
    format!("history/text/{:010}", serial / PAGE_TEXTS)
}

fn read_page(store: &Store, serial: u32) -> Result<Page> {
    let key = page_key(serial);
    Ok(Page { bytes: store.require_bytes(&key)?, key })
}

fn share_a_page(one: &u32, other: &u32) -> bool {
    one / PAGE_TEXTS == other / PAGE_TEXTS
}

/// Visits the texts with these serials, in the order that they were stored, and reads each page once.
pub fn visit(store: &Store, mut serials: Vec<u32>, mut visit: impl FnMut(Stored) -> Result<()>) -> Result<()> {
    serials.sort_unstable();
    serials.chunk_by(share_a_page).try_for_each(|wanted| {
        let page = read_page(store, wanted[0])?;
        page.texts()?.into_iter().filter(|text| wanted.contains(&text.serial)).try_for_each(&mut visit)
    })
}

pub fn read(store: &Store, serial: u32) -> Result<String> {
    let mut found = None;
    visit(store, vec![serial], |stored| stored.text().map(|text| found = Some(text.to_owned())))?;
    found.ok_or_else(|| damaged(&page_key(serial)))
}

impl Block {
    fn is_full(&self) -> bool {
        self.count.is_multiple_of(PAGE_TEXTS) && (self.bytes >= BLOCK_BYTES || self.count >= BLOCK_TEXTS)
    }

    /// The serials that its index does not cover.
    pub fn unindexed(&self) -> Range<u32> {
        self.first + self.index.map_or(0, |index| index.slots)..self.first + self.count
    }

    fn drop_index(&mut self, store: &mut Store) {
        self.index.take().into_iter().for_each(|index| index.delete(store));
        self.bytes_to_scan = self.bytes;
    }
}

impl Shelf {
    pub fn get(store: &Store) -> Result<Rc<Self>> {
        store.get_or_default(KEY)
    }

    /// Stores texts, each with its label and id, and returns their serials.
    pub fn add(store: &mut Store, texts: impl Iterator<Item = (Label, String, String)>) -> Result<Range<u32>> {
        let mut texts = texts.peekable();
        if texts.peek().is_none() {
            return Ok(0..0);
        }
        let Self { epoch, mut blocks } = Rc::unwrap_or_clone(Self::get(store)?);
        let start = blocks.last().map_or(0, |block| block.first + block.count);
        let mut serial = start;
        let is_page_open = !start.is_multiple_of(PAGE_TEXTS);
        let mut page = if is_page_open { Rc::unwrap_or_clone(read_page(store, start)?.bytes) } else { vec![] };
        while let Some((label, id, text)) = texts.next() {
            let open = blocks.pop_if(|block| !block.is_full());
            let mut block = open.unwrap_or(Block { first: serial, from: label.from, to: label.to, ..Block::default() });
            (block.count, block.from, block.to) = (block.count + 1, block.from.min(label.from), block.to.max(label.to));
            (block.bytes, block.bytes_to_scan) = (block.bytes + text.len(), block.bytes_to_scan + text.len());
            blocks.push(block);
            Stored { serial, label, id: &id, body: text.as_bytes() }.write(&mut page);
            if texts.peek().is_none() || !share_a_page(&serial, &(serial + 1)) {
                store.put_bytes(page_key(serial), std::mem::take(&mut page));
            }
            serial += 1;
        }
        store.put(KEY.into(), Self { epoch, blocks });
        Ok(start..serial)
    }

    /// Leaves no trace of these texts in any row.
    pub fn remove(store: &mut Store, serials: &BTreeSet<u32>) -> Result<()> {
        if serials.is_empty() {
            return Ok(());
        }
        for gone in Vec::from_iter(serials.iter().copied()).chunk_by(share_a_page) {
            let (page, mut kept) = (read_page(store, gone[0])?, vec![]);
            page.texts()?.iter().filter(|text| !gone.contains(&text.serial)).for_each(|text| text.write(&mut kept));
            store.put_bytes(page.key, kept);
        }
        let Self { epoch, mut blocks } = Rc::unwrap_or_clone(Self::get(store)?);
        let is_touched = |block: &&mut Block| serials.range(block.first..block.unindexed().start).next().is_some();
        blocks.iter_mut().filter(is_touched).for_each(|block| block.drop_index(store));
        store.put(KEY.into(), Self { epoch: epoch + 1, blocks });
        Ok(())
    }

    /// Indexes one block that is due, and says whether there was one. A damaged block is passed over.
    pub fn index_next(store: &mut Store, is_more_to_come: bool) -> Result<bool> {
        let is_due = |block: &Block| match block.is_full() {
            true => !block.unindexed().is_empty(),
            false => !is_more_to_come && block.bytes_to_scan >= SCANNED_BYTES,
        };
        for (number, block) in Self::get(store)?.blocks.iter().enumerate().filter(|(_, block)| is_due(block)) {
            let mut texts = vec![];
            let serials = (block.first..block.first + block.count).collect();
            let read = visit(store, serials, |stored| {
                stored.text().map(|text| texts.push(((stored.serial - block.first) as u16, stored.label, fold(text))))
            });
            if rows::unless_fatal(read)?.is_ok() {
                block.index.into_iter().for_each(|index| index.delete(store));
                let index = Some(Index::build(store, block.first, block.count, &texts));
                let indexed = Block { index, bytes_to_scan: 0, ..*block };
                return store.update(KEY, |shelf: &mut Self| shelf.blocks[number] = indexed).map(|()| true);
            }
        }
        Ok(false)
    }
}
