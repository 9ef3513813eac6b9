/* Far less than the board has, so that the link fails if the firmware outgrows a small part. */
MEMORY {
    FLASH : ORIGIN = 0x00000000, LENGTH = 32K
    RAM : ORIGIN = 0x20000000, LENGTH = 8K
}
