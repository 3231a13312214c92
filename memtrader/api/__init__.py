"""Every public function. The commands do nothing that these cannot."""
