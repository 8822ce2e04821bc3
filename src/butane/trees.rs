//! The files, directories and links that `storage.trees` stands for.

use std::collections::HashMap;

use super::fields::{Context, Fields};
use super::resource::embed;
use super::storage::owner;
use super::{TreeEntry, TreeKind};
use crate::document::text::printable;
use crate::document::{At, Code, Text};
use crate::ignition::path::normalise;
use crate::ignition::v3::{Directory, File, Link, Owner, Storage};

#[derive(Default)]
pub struct Tree {
    index: usize,
    local: Text,
    path: Text,
    user: Owner,
    group: Owner,
    file_mode: Option<i64>,
    dir_mode: Option<i64>,
}

/// What occupies a path, with its position in its list.
#[derive(Clone, Copy)]
enum Occupant {
    Directory,
    File(usize),
    Link(usize),
}

struct Walk<'a, 'c> {
    storage: &'a mut Storage,
    occupants: HashMap<Text, Occupant>,
    context: &'a mut Context<'c>,
}

impl Tree {
    pub fn read(fields: &mut Fields<'_, '_>) -> Self {
        let tree = Self {
            index: fields.index(),
            local: fields.name("local"),
            path: fields.name("path"),
            user: fields.object("user", owner),
            group: fields.object("group", owner),
            file_mode: fields.integer("file_mode"),
            dir_mode: fields.integer("dir_mode"),
        };
        if tree.local.is_empty() {
            fields.error("local", "a tree needs `local`").hint("name a directory inside the files directory");
        }
        if !tree.path.is_empty() && !tree.path.starts_with('/') {
            fields.error("path", "the path is not absolute").code(Code::InvalidPath).hint("start it with `/`");
        }
        tree
    }

    /// Ignition makes parent directories by itself, so they are listed only when they need something special.
    fn lists_directories(&self) -> bool {
        self.dir_mode.is_some() || self.user != Owner::default() || self.group != Owner::default()
    }
}

pub fn add(trees: &[Tree], storage: &mut Storage, context: &mut Context<'_>) {
    if trees.is_empty() {
        return;
    }
    let mut occupants = HashMap::new();
    occupants.extend(storage.directories.iter().map(|directory| (directory.path.clone(), Occupant::Directory)));
    occupants.extend(storage.files.iter().zip(0..).map(|(file, index)| (file.path.clone(), Occupant::File(index))));
    occupants.extend(storage.links.iter().zip(0..).map(|(link, index)| (link.path.clone(), Occupant::Link(index))));
    let mut walk = Walk { storage, occupants, context };

    let section = At::Root.key("storage");
    let list = section.key("trees");
    for tree in trees {
        let at = list.item(tree.index, Some(&tree.local));
        let Some(mut entries) = walk.context.list_local(&tree.local, &at.key("local")) else { continue };
        entries.push(TreeEntry { path: String::new(), kind: TreeKind::Directory });
        entries.sort_by(|one, other| one.path.split('/').cmp(other.path.split('/')));
        for entry in &entries {
            walk.add(tree, entry, &at);
        }
    }
}

impl Walk<'_, '_> {
    fn add(&mut self, tree: &Tree, entry: &TreeEntry, at: &At<'_>) {
        if entry.kind == TreeKind::Directory && !tree.lists_directories() {
            return;
        }
        let path: Text = normalise(&format!("{}/{}", tree.path, entry.path)).into();
        let occupant = match self.occupants.get(&path) {
            Some(occupant) => *occupant,
            None => match self.create(tree, &entry.kind, &path, at) {
                Occupant::Directory => return,
                created => created,
            },
        };
        // An entry that the author wrote without contents lends its attributes to the tree's.
        let is_blank = |text: &Option<Text>| text.as_deref().is_none_or(str::is_empty);
        match (&entry.kind, occupant) {
            (TreeKind::File { executable }, Occupant::File(index))
                if is_blank(&self.storage.files[index].contents.source) =>
            {
                let local = format!("{}/{}", tree.local, entry.path);
                let Some(contents) = self.context.read_local(&local, at) else { return };
                let file = &mut self.storage.files[index];
                embed(&contents, &mut file.contents, self.context);
                file.mode = file.mode.or(tree.file_mode).or(Some(if *executable { 0o755 } else { 0o644 }));
            }
            (TreeKind::Link { target }, Occupant::Link(index)) if is_blank(&self.storage.links[index].target) => {
                self.storage.links[index].target = Some(target.as_str().into());
            }
            (TreeKind::Other, _) => {
                let message = format!("`{}` in this tree is not a file, a directory or a link", printable(&entry.path));
                self.context.findings.error(at, message).code(Code::ButaneLocalFile).hint("remove it from the tree");
            }
            _ => {
                self.context
                    .findings
                    .error(at, format!("this tree holds {}, which the config has already", printable(&path)))
                    .code(Code::PathConflict)
                    .hint("an entry may set the attributes of a tree's file or link, but not its contents or type");
            }
        }
    }

    fn create(&mut self, tree: &Tree, kind: &TreeKind, path: &Text, at: &At<'_>) -> Occupant {
        let Storage { directories, files, links, .. } = &mut *self.storage;
        let (user, group) = (tree.user.clone(), tree.group.clone());
        let (list, occupant) = match kind {
            TreeKind::Directory => {
                let mode = tree.dir_mode.or(Some(0o755));
                directories.push(Directory { path: path.clone(), mode, user, group, overwrite: None });
                ("directories", Occupant::Directory)
            }
            TreeKind::File { .. } | TreeKind::Other => {
                files.push(File { path: path.clone(), user, group, ..File::default() });
                ("files", Occupant::File(files.len() - 1))
            }
            TreeKind::Link { .. } => {
                links.push(Link { path: path.clone(), user, group, ..Link::default() });
                ("links", Occupant::Link(links.len() - 1))
            }
        };
        self.context.origins.generated(&At::Root.key("storage").key(list).item(0, Some(path)), at);
        self.occupants.insert(path.clone(), occupant);
        occupant
    }
}
