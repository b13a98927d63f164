//! The state tree: a path-compressed binary trie that proves presence and absence.
//!
//! Its lowest subtrees are pages, which may be stored elsewhere. Only the branches above them and each page's hash
//! stay in memory, and a page is checked against that hash whenever it is read. Versions share their nodes, so a
//! clone is free and stays valid.

mod page;
mod pieces;
mod proof;
mod storage;

use std::sync::Arc;

pub use self::page::{Contents, Entry, PAGE_BYTES, TreeChange};
use self::page::{Slot, changed_slots, fork, stored_bytes};
pub use self::pieces::{Piece, PieceCheck};
pub use self::proof::{StateLeaf, StateProof};
use self::proof::{branch_hash, first_difference, side};
use self::storage::Storage;
pub use self::storage::{Page, PageId, PageSource, PageStub};
use crate::Hash;

/// By default it is empty, and keeps its pages in memory.
#[derive(Clone, Default)]
pub struct StateTree {
    root: Option<Node>,
    version: u64,
    storage: Option<Arc<Storage>>,
}

#[derive(Clone)]
enum Node {
    Page(Arc<Page>),
    Branch(Arc<Branch>),
}

/// All paths below agree before `bit`, and part there.
struct Branch {
    bit: u8,
    children: [Node; 2],
    hash: Hash,
}

/// The pages that only one of two versions has.
#[derive(Default)]
pub struct Difference {
    pub gone: Vec<Arc<Page>>,
    pub new: Vec<Arc<Page>>,
}

impl StateTree {
    /// The tree of these stored pages, which come in order. Its root shows whether they are the right ones.
    pub fn open(stubs: &[PageStub], source: Arc<dyn PageSource>, cache_bytes: usize) -> Self {
        let version = stubs.iter().map(|stub| stub.id.version).max().unwrap_or(0);
        Self { root: Node::of_stubs(stubs), version, storage: Some(Arc::new(Storage::new(source, cache_bytes))) }
    }

    /// All zeros if the tree is empty.
    pub fn root(&self) -> Hash {
        self.root.as_ref().map(Node::hash).unwrap_or_default()
    }

    pub fn get(&self, path: &Hash) -> Option<Entry> {
        let page = self.root.as_ref()?.search(path, |_, _| ());
        let unstored = page.unstored().clone();
        unstored.map_or_else(|| self.storage().get(&page.stub, path), |contents| contents.get(path))
    }

    /// `None` only if the tree is empty.
    pub fn prove(&self, path: &Hash) -> Option<StateProof> {
        let mut steps = Vec::new();
        let page = self.root.as_ref()?.search(path, |bit, other| steps.push((bit, other.hash())));
        let leaf = self.contents(page).search(path, &mut steps);
        Some(StateProof { steps, leaf })
    }

    /// Each path must be the hash of its entry's key. Of two changes at one path, the later wins.
    pub fn apply(&mut self, mut changes: Vec<TreeChange>) {
        changes.reverse();
        changes.sort_by_key(|(path, _)| *path);
        changes.dedup_by_key(|(path, _)| *path);
        self.version += 1;
        self.root = self.changed(self.root.as_ref(), &changes);
    }

    fn changed(&self, node: Option<&Node>, changes: &[TreeChange]) -> Option<Node> {
        let ([(lowest, _), ..], [.., (highest, _)]) = (changes, changes) else { return node.cloned() };
        let (branch, first) = match node {
            None => return self.paged(changed_slots(&[], changes)),
            Some(Node::Page(page)) => return self.paged(changed_slots(self.contents(page).slots(), changes)),
            Some(node @ Node::Branch(branch)) => (branch, node.first_path()),
        };
        // A new path may leave the others above this branch.
        let partings = [lowest, highest].into_iter().filter_map(|path| first_difference(&first, path));
        let bit = partings.fold(branch.bit, u8::min);
        let children = match bit == branch.bit {
            true => branch.children.each_ref().map(Some),
            false => [0, 1].map(|child| node.filter(|_| child == side(&first, bit))),
        };
        let (left, right) = changes.split_at(changes.partition_point(|(path, _)| side(path, bit) == 0));
        match (self.changed(children[0], left), self.changed(children[1], right)) {
            (Some(Node::Page(left)), Some(Node::Page(right)))
                if left.stub.bytes as usize + right.stub.bytes as usize <= PAGE_BYTES =>
            {
                Some(self.new_page(Contents::joined(&self.contents(&left), &self.contents(&right))))
            }
            (Some(left), Some(right)) => Some(Node::branch(bit, [left, right])),
            (left, right) => left.or(right),
        }
    }

    fn paged(&self, mut slots: Vec<Slot>) -> Option<Node> {
        if let Some((bit, left)) = fork(&slots).filter(|_| stored_bytes(&slots) > PAGE_BYTES) {
            let right = slots.split_off(left);
            slots.shrink_to_fit();
            return Some(Node::branch(bit, [self.paged(slots)?, self.paged(right)?]));
        }
        (!slots.is_empty()).then(|| self.new_page(Contents::new(slots)))
    }

    fn new_page(&self, contents: Contents) -> Node {
        Node::Page(Arc::new(Page::new(PageStub::of(&contents, self.version), Some(Arc::new(contents)))))
    }

    fn storage(&self) -> &Storage {
        self.storage.as_ref().expect("only a tree with a storage lets go of a page")
    }

    pub fn contents(&self, page: &Page) -> Arc<Contents> {
        let unstored = page.unstored().clone();
        unstored.unwrap_or_else(|| self.storage().load(&page.stub))
    }

    /// The page at which a search for `path` ends.
    pub fn page_at(&self, path: &Hash) -> Option<Arc<Contents>> {
        Some(self.contents(self.root.as_ref()?.search(path, |_, _| ())))
    }

    fn peek(&self, page: &Page) -> Arc<Contents> {
        let unstored = page.unstored().clone();
        unstored.unwrap_or_else(|| self.storage().peek(&page.stub))
    }

    /// # Panics
    /// Unless both are versions of one stored tree.
    pub fn difference_from(&self, older: &Self) -> Difference {
        assert!(std::ptr::eq(self.storage(), older.storage()), "the trees are stored apart");
        let (mut difference, mut olds, mut news) =
            (Difference::default(), Vec::from_iter(&older.root), Vec::from_iter(&self.root));
        // Both walks go left to right and top down, so they meet at each node that the versions share.
        loop {
            let (nodes, found) = match (olds.last(), news.last()) {
                (None, None) => return difference,
                (Some(old), Some(new)) if old.is(new) => {
                    _ = (olds.pop(), news.pop());
                    continue;
                }
                (Some(old), new) if new.is_none_or(|new| old.rank() <= new.rank()) => (&mut olds, &mut difference.gone),
                _ => (&mut news, &mut difference.new),
            };
            match nodes.pop().expect("it was just seen") {
                Node::Page(page) => found.push(page.clone()),
                Node::Branch(branch) => nodes.extend(branch.children.iter().rev()),
            }
        }
    }

    /// Leaves the new pages to the cache. The source must have them from now on, for as long as they live.
    pub fn note_stored(&self, Difference { gone, new }: &Difference) {
        gone.iter().for_each(|page| self.storage().forget(&page.stub));
        for page in new {
            self.storage().keep(self.contents(page));
            *page.unstored() = None;
        }
    }

    /// A copy that needs no storage.
    pub fn in_memory(&self) -> Self {
        Self { root: self.root.as_ref().map(|root| self.loaded(root)), version: self.version, storage: None }
    }

    fn loaded(&self, node: &Node) -> Node {
        match node {
            Node::Page(page) => Node::Page(Arc::new(Page::new(page.stub, Some(self.peek(page))))),
            Node::Branch(branch) => {
                let children = branch.children.each_ref().map(|child| self.loaded(child));
                Node::Branch(Arc::new(Branch { bit: branch.bit, children, hash: branch.hash }))
            }
        }
    }
}

impl Node {
    fn branch(bit: u8, children: [Self; 2]) -> Self {
        Self::Branch(Arc::new(Branch { bit, hash: branch_hash(bit, children.each_ref().map(Self::hash)), children }))
    }

    /// `None` if there are none, or they are out of order.
    fn of_stubs(stubs: &[PageStub]) -> Option<Self> {
        if let [stub] = stubs {
            return Some(Self::Page(Arc::new(Page::new(*stub, None))));
        }
        let bit = first_difference(&stubs.first()?.id.first_path, &stubs.last()?.id.first_path)?;
        let (left, right) = stubs.split_at(stubs.partition_point(|stub| side(&stub.id.first_path, bit) == 0));
        if left.is_empty() || right.is_empty() {
            return None;
        }
        Some(Self::branch(bit, [Self::of_stubs(left)?, Self::of_stubs(right)?]))
    }

    fn hash(&self) -> Hash {
        match self {
            Self::Page(page) => page.stub.hash,
            Self::Branch(branch) => branch.hash,
        }
    }

    fn first_path(&self) -> Hash {
        self.search(&Hash::default(), |_, _| ()).stub.id.first_path
    }

    /// Its place in a walk that takes each branch before its children, and left before right.
    fn rank(&self) -> (Hash, u16) {
        (self.first_path(), if let Self::Branch(branch) = self { branch.bit.into() } else { u16::MAX })
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Page(ours), Self::Page(theirs)) => Arc::ptr_eq(ours, theirs),
            (Self::Branch(ours), Self::Branch(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        }
    }

    fn search(&self, path: &Hash, mut passed: impl FnMut(u8, &Self)) -> &Page {
        let mut node = self;
        loop {
            match node {
                Self::Page(page) => return page,
                Self::Branch(branch) => {
                    let taken = side(path, branch.bit);
                    passed(branch.bit, &branch.children[1 - taken]);
                    node = &branch.children[taken];
                }
            }
        }
    }
}
