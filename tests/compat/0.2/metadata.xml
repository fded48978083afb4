<?xml version="1.0" encoding="UTF-8"?>
<graph version="2">
  <metadata key="names" value="{0: &quot;cat&quot;,\x0a 1: &quot;café&quot;}"/>
  <metadata key="stride" value="32"/>
  <placeholder name="x" target="x">
    <result type="f32[1]"/>
  </placeholder>
  <output>
    <arg name="x" node="x"/>
  </output>
</graph>
