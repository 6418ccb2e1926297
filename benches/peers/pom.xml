<?xml version="1.0" encoding="UTF-8"?>
<!-- How both peers are built. scripts/peer sets `output`, a folder outside the checkout. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>viewstream</groupId>
  <artifactId>peers</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <output>${java.io.tmpdir}/viewstream-peers/${project.artifactId}</output>
  </properties>
  <build>
    <directory>${output}</directory>
    <sourceDirectory>src</sourceDirectory>
    <resources>
      <resource><directory>queries</directory></resource>
      <resource><directory>../common</directory><includes><include>*.properties</include></includes></resource>
    </resources>
    <plugins>
      <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <compileSourceRoots><root>${project.basedir}/src</root><root>${project.basedir}/../common</root></compileSourceRoots>
          <proc>none</proc>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
        <configuration><includeScope>runtime</includeScope></configuration>
      </plugin>
    </plugins>
  </build>
</project>
