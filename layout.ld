/* The kernel maps a program's code in large runs, so unused code costs memory if it lies among used code.
   This gathers what `start` never runs. A name that is wrong or missing here costs only memory. */
SECTIONS {
  /* The first match wins. Every command runs these, whatever types their names mention. */
  .text.of_all : { *(.text.*drop_in_place* .text.*clap_builder* .text.*with_fleet*) }

  .text.beside_start : {
    *(.text.*fleet* .text.*machines* .text.*netboot* .text.*bmc* .text.*rollout* .text.*butane*)
    *(.text.*server8operator* .text.*server..operator* .text.*operator_api*)
    *(.text.*server7pointer* .text.*server..pointer* .text.*cli7pointer* .text.*cli..pointer*)
    *(.text.*inspect* .text.*manifest* .text.*ignition4lint*)
    *(.text.*minijinja* .text.*postgres* .text.*rusqlite* .text.*hadris* .text.*reqwest* .text.*rcgen*)
    *(.text.*similar* .text.*indicatif* .text.*annotate_snippets* .text.*clap_complete* .text.*clap_mangen*)
    *(.text.*jsonpath* .text.*pest* .text.*regex* .text.*aho_corasick*)
    *libsqlite3_sys*:*(.text .text.*)
  }
} INSERT AFTER .text;
