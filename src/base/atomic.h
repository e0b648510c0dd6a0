/* Access to a word that another thread, or the kernel, changes meanwhile. */
#pragma once

#define READ_ONCE(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define WRITE_ONCE(field, value) __atomic_store_n(&(field), value, __ATOMIC_SEQ_CST)
