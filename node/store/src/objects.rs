//! The objects of one database, numbered so that an entry can name one in four bytes.

use std::sync::Arc;

use crate::Object;

const BLOCK: usize = 1024;

/// Blocks of fixed size, so that growing never copies the whole table.
#[derive(Default)]
pub(crate) struct Objects {
    blocks: Vec<Box<[Option<Arc<Object>>; BLOCK]>>,
    vacant: Vec<u32>,
}

impl Objects {
    pub fn insert(&mut self, object: Arc<Object>) -> u32 {
        if self.vacant.is_empty() {
            let first = (self.blocks.len() * BLOCK) as u32;
            self.vacant.extend((first..first + BLOCK as u32).rev());
            self.blocks.push(Box::new([const { None }; BLOCK]));
        }
        let id = self.vacant.pop().expect("a block was just added");
        *self.place(id) = Some(object);
        id
    }

    #[inline]
    pub fn get(&self, id: u32) -> &Arc<Object> {
        self.blocks[id as usize / BLOCK][id as usize % BLOCK].as_ref().expect("an entry names a live object")
    }

    #[inline]
    pub fn get_mut(&mut self, id: u32) -> &mut Arc<Object> {
        self.place(id).as_mut().expect("an entry names a live object")
    }

    pub fn remove(&mut self, id: u32) -> Arc<Object> {
        self.vacant.push(id);
        self.place(id).take().expect("an entry names a live object")
    }

    #[inline]
    fn place(&mut self, id: u32) -> &mut Option<Arc<Object>> {
        &mut self.blocks[id as usize / BLOCK][id as usize % BLOCK]
    }
}
