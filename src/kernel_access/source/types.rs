//! As much of the types as is needed to tell an address from what is stored there.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq)]
pub struct TypeId(u32);

#[derive(Clone, Copy, PartialEq)]
pub struct StructId(usize);

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    /// A scalar, a vector or an opaque handle. `holds_id` says that a work-item's id fits it unchanged.
    Number {
        bytes: Option<u32>,
        holds_id: bool,
    },
    Pointer(TypeId),
    Array(TypeId),
    /// Or a union.
    Struct(StructId),
    /// Or a pipe.
    Image,
}

impl Type {
    pub const NUMBER: Type = Type::Number { bytes: None, holds_id: false };
    pub const SIZE: Type = Type::Number { bytes: None, holds_id: true };

    pub fn bytes(self) -> Option<u32> {
        if let Type::Number { bytes, .. } = self { bytes } else { None }
    }

    pub fn is_address(self) -> bool {
        matches!(self, Type::Pointer(_) | Type::Image)
    }

    pub fn built_in(name: &str) -> Option<Type> {
        let scalar = name.trim_end_matches(|digit: char| digit.is_ascii_digit());
        let lanes = match &name[scalar.len()..] {
            "" => 1,
            "2" => 2,
            "3" | "4" => 4,
            "8" => 8,
            "16" => 16,
            _ => return None,
        };
        let (bytes, is_integer) = match scalar {
            "char" | "uchar" => (1, true),
            "short" | "ushort" => (2, true),
            "int" | "uint" => (4, true),
            "long" | "ulong" => (8, true),
            "half" => (2, false),
            "float" => (4, false),
            "double" => (8, false),
            _ => return Type::without_size(name),
        };
        Some(Type::Number { bytes: Some(bytes * lanes), holds_id: is_integer && lanes == 1 && bytes >= 4 })
    }

    fn without_size(name: &str) -> Option<Type> {
        match name {
            "size_t" | "ptrdiff_t" | "intptr_t" | "uintptr_t" => Some(Type::SIZE),
            "void" | "bool" | "_Bool" | "sampler_t" | "event_t" | "queue_t" | "clk_event_t" | "ndrange_t"
            | "reserve_id_t" | "cl_mem_fence_flags" | "memory_order" | "memory_scope" | "atomic_flag" => {
                Some(Type::NUMBER)
            }
            _ if ["image1d_", "image2d_", "image3d_"].iter().any(|start| name.starts_with(start)) => {
                name.ends_with("_t").then_some(Type::Image)
            }
            _ => name.strip_prefix("atomic_").filter(|plain| !plain.starts_with("atomic_")).and_then(Type::built_in),
        }
    }
}

/// Types refer to each other by index, so that dropping a long chain of them does not recurse.
#[derive(Default)]
pub struct Types<'a> {
    types: Vec<Type>,
    members: Vec<FxHashMap<&'a str, Type>>,
}

impl<'a> Types<'a> {
    pub fn id(&mut self, of: Type) -> TypeId {
        self.types.push(of);
        TypeId(self.types.len() as u32 - 1)
    }

    pub fn get(&self, id: TypeId) -> Type {
        self.types[id.0 as usize]
    }

    pub fn new_struct(&mut self) -> StructId {
        self.members.push(FxHashMap::default());
        StructId(self.members.len() - 1)
    }

    pub fn members(&mut self, of: StructId) -> &mut FxHashMap<&'a str, Type> {
        &mut self.members[of.0]
    }
}
