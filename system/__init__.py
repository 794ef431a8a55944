"""What any process needs of the operating system: files, folders, plug-ins and children."""
