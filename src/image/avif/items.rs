//! A still AVIF, whose picture, tiles and alpha are numbered items.

use std::collections::HashMap;

use super::boxes::{Contents, Name};
use super::source::{Layer, Sample, Source};

const ALPHA_KIND: &[u8] = b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha";

#[derive(Default)]
struct Item<'a> {
    kind: Name,
    data: Sample<'a>,
    properties: Vec<(Name, Contents<'a>)>,
    /// What it is to other items, such as their alpha, or the grid that they make up.
    references: Vec<(Name, usize)>,
}

impl<'a> Item<'a> {
    fn property(&self, wanted: &Name) -> Option<Contents<'a>> {
        self.properties.iter().find_map(|(name, contents)| (name == wanted).then_some(*contents))
    }

    fn sides(&self) -> Option<[usize; 2]> {
        let mut sides = self.property(b"ispe")?.after(4)?;
        let (width, height) = (sides.number(4)?, sides.number(4)?);
        Some([height, width])
    }

    fn is_alpha_of(&self, id: usize) -> bool {
        let kind = self.property(b"auxC").and_then(|kind| kind.after(4));
        kind.is_some_and(|kind| kind.0.starts_with(ALPHA_KIND)) && self.references.contains(&(*b"auxl", id))
    }
}

#[derive(Default)]
struct Items<'a>(HashMap<usize, Item<'a>>);

pub fn source(file: &[u8]) -> Option<Source<'_>> {
    let meta = Contents(file).find(b"meta")?.after(4)?;
    let mut items = Items::default();
    items.read_kinds(meta.find(b"iinf")?)?;
    items.read_places(meta.find(b"iloc")?, file, meta.find(b"idat").unwrap_or_default().0)?;
    items.read_properties(meta.find(b"iprp")?)?;
    if let Some(references) = meta.find(b"iref") {
        items.read_references(references)?;
    }
    let mut primary = meta.find(b"pitm")?;
    let id_len = id_len(primary.version_and_flags()?.0 > 0);
    let id = primary.number(id_len)?;

    let alpha_id = items.0.iter().filter(|(_, item)| item.is_alpha_of(id)).map(|(&id, _)| id).min();
    let picture = items.0.get(&id)?;
    Some(Source {
        colours: items.layer(picture)?,
        alpha: alpha_id.and_then(|id| items.layer(&items.0[&id])),
        is_premultiplied: alpha_id.is_some_and(|id| picture.references.contains(&(*b"prem", id))),
    })
}

fn id_len(is_wide: bool) -> usize {
    if is_wide { 4 } else { 2 }
}

impl<'a> Items<'a> {
    fn read_kinds(&mut self, mut list: Contents) -> Option<()> {
        let count_len = id_len(list.version_and_flags()?.0 > 0);
        for mut entry in list.after(count_len)?.all(b"infe") {
            let id_len = id_len(entry.version_and_flags()?.0 > 2);
            let id = entry.number(id_len)?;
            self.0.insert(id, Item { kind: entry.after(2)?.name()?, ..Item::default() });
        }
        Some(())
    }

    fn read_places(&mut self, mut list: Contents, file: &'a [u8], inline_data: &'a [u8]) -> Option<()> {
        /// Real files have one, or one for each layer.
        const MAX_EXTENTS: usize = 16;

        let (version, lens) = (list.version_and_flags()?.0, list.number(2)?);
        let [offset_len, length_len, base_len, index_len] = [12, 8, 4, 0].map(|shift| lens >> shift & 15);
        for _ in 0..list.number(id_len(version > 1))? {
            let id = list.number(id_len(version > 1))?;
            let is_inline = version > 0 && list.number(2)? & 15 == 1;
            let (_other_file, base) = (list.number(2)?, list.number(base_len)?);
            let mut extents = Vec::new();
            for _ in 0..list.number(2).filter(|&count| count <= MAX_EXTENTS)? {
                list.take(if version > 0 { index_len } else { 0 })?;
                let (offset, len) = (list.number(offset_len)?, list.number(length_len)?);
                let onwards = if is_inline { inline_data } else { file }.get(base.checked_add(offset)?..);
                extents.push(
                    onwards.and_then(|onwards| if len == 0 { Some(onwards) } else { onwards.get(..len) }),
                );
            }
            if let Some(item) = self.0.get_mut(&id) {
                item.data = extents.into_iter().collect::<Option<_>>().unwrap_or_default();
            }
        }
        Some(())
    }

    fn read_properties(&mut self, boxes: Contents<'a>) -> Option<()> {
        /// Far more than an item has, and few enough to search for each tile.
        const MAX_PROPERTIES: usize = 64;

        let properties: Vec<_> = boxes.find(b"ipco")?.boxes().collect();
        for mut list in boxes.all(b"ipma") {
            let (version, flags) = list.version_and_flags()?;
            // The highest bit says whether a property is essential.
            let (number_len, mask) = if flags & 1 == 0 { (1, 0x7f) } else { (2, 0x7fff) };
            for _ in 0..list.number(4)? {
                let mut item = self.0.get_mut(&list.number(id_len(version > 0))?);
                for _ in 0..list.number(1)? {
                    let property = properties.get((list.number(number_len)? & mask).wrapping_sub(1));
                    if let Some(item) = item.as_mut().filter(|item| item.properties.len() < MAX_PROPERTIES) {
                        item.properties.extend(property);
                    }
                }
            }
        }
        Some(())
    }

    fn read_references(&mut self, mut list: Contents) -> Option<()> {
        let id_len = id_len(list.version_and_flags()?.0 > 0);
        for (name, mut entry) in list.boxes() {
            let Some(item) = self.0.get_mut(&entry.number(id_len)?) else { continue };
            for _ in 0..entry.number(2)? {
                item.references.push((name, entry.number(id_len)?));
            }
        }
        Some(())
    }

    fn layer(&self, item: &Item<'a>) -> Option<Layer<'a>> {
        let (grid, tiles) = match &item.kind {
            b"av01" => ([1, 1], vec![item]),
            b"grid" => {
                let ids = item.references.iter().filter(|(name, _)| name == b"dimg");
                let tiles = ids.map(|(_, id)| self.0.get(id).filter(|tile| tile.kind == *b"av01"));
                let &[_, _, rows, columns, ..] = *item.data.first()? else { return None };
                ([rows, columns].map(|count| usize::from(count) + 1), tiles.collect::<Option<_>>()?)
            }
            _ => return None,
        };
        let (sides, tile_sides) = (item.sides()?, tiles.first()?.sides()?);
        let is_covered = [0, 1].iter().all(|&axis| grid[axis] * tile_sides[axis] >= sides[axis]);
        // A grid may leave it to its tiles to say how they are coded.
        let coding = tiles[0].properties.iter().filter(|(name, _)| matches!(name, b"av1C" | b"colr"));
        (is_covered && tiles.len() == grid[0] * grid[1]).then(|| Layer {
            sides,
            tile_sides,
            grid,
            samples: tiles.iter().map(|tile| tile.data.clone()).collect(),
            properties: item.properties.iter().chain(coding).copied().collect(),
        })
    }
}
